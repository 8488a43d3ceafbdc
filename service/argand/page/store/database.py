"""The database is a function of the summaries topic, so it can always be deleted and made again."""

import fcntl
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from importlib.resources import files
from itertools import count
from pathlib import Path

from argand.page.store import fleet, incidents, pyramid
from argand.page.store.facts import set_fact
from argand.summaries.messages import Events, Summary, Told

SCHEMA_VERSION = 1  # A file with another is made again.
BYTES_FOR_INCIDENT, BYTES_FOR_CHARTS = 20_000, 1_000_000  # One more of each is kept for so much disk.
FULL_SHARE = 0.9  # The rest is for what comes before room is next made.
MOST_CUTS_AT_ONCE = 50
LOG_BYTES = 16 * 1024 * 1024  # The write-ahead log is cut back to this.


class Database:
    """One thread may write while any others read. With no path it is in memory, and only for one thread."""

    def __init__(self, path: Path | None, most_bytes: float) -> None:
        self._path, self._most_bytes, self._local = path, most_bytes, threading.local()
        self._connections: list[sqlite3.Connection] = []
        try:
            is_usable = self._connection().execute("PRAGMA user_version").fetchone()[0] == SCHEMA_VERSION
        except sqlite3.DatabaseError:
            is_usable = False
        if not is_usable:
            self.close()
            for suffix in ("", "-wal", "-shm") if path else ():
                Path(f"{path}{suffix}").unlink(missing_ok=True)
            schema = (files("argand.page.store") / "schema.sql").read_text()
            self._connection().executescript(f"BEGIN; {schema} PRAGMA user_version = {SCHEMA_VERSION}; COMMIT;")

    def close(self) -> None:
        for connection in self._connections:
            connection.close()
        self._connections, self._local = [], threading.local()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Whatever is read in it is of one moment, and whatever is written is kept whole or not at all."""
        with self._connection() as db:
            db.execute("BEGIN")
            yield db

    def add(self, records: Sequence[Told], **facts: object) -> None:
        """Incidents go in first, since a summary may have their latest values."""
        summaries = [(record, ms, offset) for record, ms, offset in records if isinstance(record, Summary)]
        with self.transaction() as db:
            for record, sent_ms, _ in records:
                if isinstance(record, Events):
                    incidents.add_events(db, record, sent_ms)
            incidents.add_peaks(db, fleet.add_summaries(db, summaries))
            for summary, _, offset in summaries:
                incidents.add_latest_values(db, (alert for each in summary.close_ups for alert in each.open), offset)
            for name, value in facts.items():
                set_fact(db, name, value)
            if self._is_full(db):
                self._make_room(db, time.time_ns() // 1_000_000)

    def clear(self) -> None:
        with self.transaction() as db:
            for (table,) in db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall():
                db.execute(f"DELETE FROM {table}")

    def _is_full(self, db: sqlite3.Connection) -> bool:
        pages, free, size = (db.execute(f"PRAGMA {name}").fetchone()[0] for name in _PAGE_COUNTS)
        return bool((pages - free) * size > FULL_SHARE * self._most_bytes)

    def _make_room(self, db: sqlite3.Connection, now_ms: int) -> None:
        incidents.drop_oldest(db, int(self._most_bytes / BYTES_FOR_INCIDENT))
        for _ in range(MOST_CUTS_AT_ONCE):
            if self._is_full(db) and (cut := pyramid.next_cut(db, now_ms)):
                level, horizon_ms = cut
                if level == 0:
                    incidents.keep_charts(db, horizon_ms, int(self._most_bytes / BYTES_FOR_CHARTS))
                pyramid.cut(db, level, horizon_ms)
        fleet.drop_unused(db)

    def _connection(self) -> sqlite3.Connection:
        if (db := getattr(self._local, "db", None)) is None:
            db = self._local.db = sqlite3.connect(
                self._path or ":memory:", isolation_level=None, check_same_thread=False
            )
            self._connections.append(db)
            for setting in ("journal_mode = WAL", "synchronous = NORMAL", f"journal_size_limit = {LOG_BYTES}"):
                db.execute(f"PRAGMA {setting}")
        return db


_PAGE_COUNTS = ("page_count", "freelist_count", "page_size")


@contextmanager
def opened(folder: Path, name: str, most_bytes: float) -> Iterator[Database]:
    """Open the first file of this name that no other process has, so that replicas can share a folder."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for number in count():
        with (folder / f"{name}.{number}.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            with closing(Database(folder / f"{name}.{number}.sqlite", most_bytes)) as database:
                yield database
            return
