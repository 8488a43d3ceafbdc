-- Times are epoch milliseconds. A null key is the stream of readings that have none.
-- A column that ends in _at has the offset of the summary that last set a value, so that an older one cannot undo it.
CREATE TABLE facts (name TEXT PRIMARY KEY, value BLOB);
-- A layout is the list of sensors that a map has.
CREATE TABLE layouts (id INTEGER PRIMARY KEY, sensors BLOB UNIQUE);
-- `name` is the key whose own map it is, or empty. `news` is its latest description, `names` has its clusters' names,
-- `heirs` has the cluster that each merged one ended up in, and `points` has some recent readings.
CREATE TABLE maps (
    id TEXT PRIMARY KEY, name TEXT DEFAULT '', news BLOB, names BLOB, heirs BLOB, points BLOB DEFAULT x'',
    news_at INTEGER DEFAULT 0, names_at INTEGER DEFAULT 0, points_at INTEGER DEFAULT 0
);
-- `latest` is the last reading. A machine `is_gone` if its shard's latest census left it out.
CREATE TABLE machines (
    id INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT UNIQUE, shard INTEGER, map TEXT, is_gone INTEGER DEFAULT 1,
    is_warming INTEGER DEFAULT 1, mode INTEGER DEFAULT -1, cluster INTEGER DEFAULT -1, novelty REAL DEFAULT 0,
    last_ms INTEGER, readings INTEGER DEFAULT 0, active_ms REAL DEFAULT 0,
    layout INTEGER, latest BLOB, strangeness BLOB, mutes BLOB,
    latest_at INTEGER DEFAULT -1, listed_at INTEGER DEFAULT 0
);
CREATE TABLE series (
    id INTEGER PRIMARY KEY AUTOINCREMENT, machine INTEGER, map TEXT, layout INTEGER, UNIQUE (machine, map, layout)
);
CREATE INDEX series_by_map ON series (map);

-- This is the pyramid. Each level has every reading once, back to that level's horizon. `data` is the whole row, and
-- the other columns repeat the parts of it that queries need.
CREATE TABLE rows (
    level INTEGER, series INTEGER, bucket INTEGER, mode INTEGER,
    first_ms INTEGER, last_ms INTEGER, active_ms REAL, novelty REAL, data BLOB
);
CREATE UNIQUE INDEX rows_by_series ON rows (level, series, bucket, mode);
CREATE INDEX rows_by_time ON rows (level, bucket);
-- This counts the readings of each day, to find the extent of the history without those of wrong clocks.
CREATE TABLE days (day INTEGER PRIMARY KEY, first_ms INTEGER, last_ms INTEGER, readings INTEGER);

-- `end_ms` is null while an incident is open. `histories` has its charts once their rows have been pruned, and is empty
-- once those have been dropped too. `from_format_2` has the charts that state format 2 kept.
CREATE TABLE incidents (
    id TEXT PRIMARY KEY, key TEXT, shard INTEGER, start_ms INTEGER, end_ms INTEGER, severity REAL, family INTEGER,
    alert BLOB, label TEXT, acknowledged_by TEXT, histories BLOB,
    from_format_2 BLOB
);
CREATE INDEX incidents_by_end ON incidents (end_ms);
CREATE INDEX incidents_by_key ON incidents (key, end_ms);
CREATE INDEX incidents_by_family ON incidents (family, start_ms);
-- A family is the incidents that began alike. `signs` has the symptoms of its first one, such as "high vib".
CREATE TABLE families (id INTEGER PRIMARY KEY, signs BLOB);
CREATE TABLE actions (id TEXT PRIMARY KEY, ts INTEGER, key TEXT, incident TEXT, map TEXT, command BLOB);
CREATE INDEX actions_by_key ON actions (key, ts);
CREATE INDEX actions_by_incident ON actions (incident);
