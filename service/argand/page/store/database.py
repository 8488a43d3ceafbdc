"""This module opens the page's SQLite database, adds records to it, and keeps it within its size.

The database holds only what the summaries topic gave it, so it can be deleted and rebuilt from what that still has.
"""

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
from argand.summaries.messages import Events, Received, Summary

SCHEMA_VERSION = 1  # A file with another version is deleted and rebuilt.
BYTES_FOR_INCIDENT = 20_000  # A full database keeps one closed incident for each this many bytes of its limit.
BYTES_FOR_CHARTS = 1_000_000  # It keeps the detailed charts of one incident for each this many.
FULL_SHARE = 0.9  # Pruning starts at this share of the limit, which leaves room for the next write.
MAX_CUTS_AT_ONCE = 50  # One write prunes the pyramid at most this many times.
LOG_BYTES = 16 * 1024 * 1024  # The write-ahead log is cut back to this.


class Database:
    """One thread may write to the database while others read. With no path it is in memory, for one thread only."""

    def __init__(self, path: Path | None, most_bytes: float) -> None:
        self._path, self._most_bytes, self._local = path, most_bytes, threading.local()
        self._connections: list[sqlite3.Connection] = []
        try:
            is_usable = self._connection().execute("PRAGMA user_version").fetchone()[0] == SCHEMA_VERSION
        except sqlite3.DatabaseError:
            is_usable = False
        if not is_usable:
            self.close()
            if path:
                for suffix in ("", "-wal", "-shm"):
                    Path(f"{path}{suffix}").unlink(missing_ok=True)
            schema = (files("argand.page.store") / "schema.sql").read_text()
            self._connection().executescript(f"BEGIN; {schema} PRAGMA user_version = {SCHEMA_VERSION}; COMMIT;")

    def close(self) -> None:
        for connection in self._connections:
            connection.close()
        self._connections, self._local = [], threading.local()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Yield this thread's connection in a transaction, so that reads are consistent and writes are atomic."""
        with self._connection() as db:
            db.execute("BEGIN")
            yield db

    def add(self, records: Sequence[Received], **facts: object) -> None:
        """Store records and facts in one transaction, and prune if the database is full.

        Events go in before summaries, since a summary may update the incidents that they open.
        """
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
        for _ in range(MAX_CUTS_AT_ONCE):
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
    """Open the first numbered file of this name that no other process has locked, so replicas can share a folder."""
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
