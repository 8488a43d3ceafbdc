-- Times are UTC. `ts` is the reading's, and `published` the Kafka record's.
BEGIN;

CREATE TABLE IF NOT EXISTS offsets (topic TEXT, partition INT, next_offset BIGINT, PRIMARY KEY (topic, partition));

CREATE TABLE IF NOT EXISTS results (
    key TEXT, ts TIMESTAMP, id TEXT, map TEXT, re DOUBLE, im DOUBLE, error DOUBLE,
    cluster INT, cluster_name TEXT, mode INT, novelty DOUBLE, status TEXT, "values" MAP(TEXT, DOUBLE),
    cluster_changes STRUCT(event TEXT, cluster INT, other INT)[],
    source STRUCT(partition INT, "offset" BIGINT, item INT), published TIMESTAMP
);
ALTER TABLE results ADD COLUMN IF NOT EXISTS late BOOLEAN;

CREATE TABLE IF NOT EXISTS modes (
    key TEXT, ts TIMESTAMP, map TEXT, "left" INT, entered INT, left_name TEXT, entered_name TEXT,
    lasted_ms BIGINT, lasted_readings BIGINT,
    source STRUCT(partition INT, "offset" BIGINT, item INT), published TIMESTAMP
);

CREATE TABLE IF NOT EXISTS alerts (
    key TEXT, ts TIMESTAMP, map TEXT, incident TEXT, event TEXT, kind TEXT, since TIMESTAMP,
    novelty DOUBLE, summary TEXT, resolution TEXT,
    reasons STRUCT(sensor TEXT, value DOUBLE, usual DOUBLE, peak DOUBLE)[],
    source STRUCT(partition INT, "offset" BIGINT, item INT), published TIMESTAMP
);
-- Files from 0.2.0 lack these.
ALTER TABLE alerts ADD COLUMN IF NOT EXISTS reasons.element.expected DOUBLE;
ALTER TABLE alerts ADD COLUMN IF NOT EXISTS reasons.element.symptom TEXT;
ALTER TABLE alerts ADD COLUMN IF NOT EXISTS label TEXT;
ALTER TABLE alerts ADD COLUMN IF NOT EXISTS seen_before INT;

-- The name last published. It may be null, since a name can be taken back.
CREATE OR REPLACE VIEW names AS
SELECT map, cluster, arg_max_null(name, published) AS name
FROM (
    SELECT map, cluster, cluster_name AS name, published FROM results
    UNION ALL SELECT map, "left", left_name, published FROM modes
    UNION ALL SELECT map, entered, entered_name, published FROM modes
)
GROUP BY ALL;

-- Where each cluster that merged has ended up, through any number of merges.
CREATE OR REPLACE VIEW heirs AS
WITH RECURSIVE merges AS (
    SELECT map, change.cluster, change.other AS heir
    FROM (SELECT map, unnest(cluster_changes) AS change FROM results)
    WHERE change.event = 'merged'
), chains AS (
    FROM merges
    UNION
    SELECT chains.map, chains.cluster, merges.heir
    FROM chains JOIN merges ON merges.map = chains.map AND merges.cluster = chains.heir
)
FROM chains ANTI JOIN merges ON merges.map = chains.map AND merges.cluster = chains.heir;

-- A result's mode holds until the machine's next reading, unless the gap is an outage. A late one has no mode of its own.
CREATE OR REPLACE VIEW run_time AS
WITH steps AS (
    SELECT key, map, mode, ts,
        epoch(lead(ts) OVER (PARTITION BY key, map ORDER BY ts, source."offset", source.item) - ts) AS seconds
    FROM results WHERE late IS NOT TRUE
), outages AS (
    SELECT key, map, greatest(600, 100 * median(seconds)) AS over_seconds FROM steps WHERE seconds > 0 GROUP BY ALL
)
SELECT steps.key, steps.map, coalesce(heir, mode) AS mode, ts, seconds / 3600 AS hours
FROM steps
JOIN outages ON outages.key IS NOT DISTINCT FROM steps.key AND outages.map = steps.map
LEFT JOIN heirs ON heirs.map = steps.map AND heirs.cluster = steps.mode
WHERE seconds <= over_seconds;

CREATE OR REPLACE VIEW run_hours AS
SELECT key, run_time.map, mode, name, round(sum(hours), 4) AS hours
FROM run_time LEFT JOIN names ON names.map = run_time.map AND names.cluster = run_time.mode
GROUP BY ALL
ORDER BY ALL;

COMMIT;
