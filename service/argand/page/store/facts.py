"""Facts are named JSON values in the database, such as the offsets that the page has read up to."""

from sqlite3 import Connection
from typing import Any

from msgspec import json

Json = dict[str, Any]


def fact(db: Connection, name: str, default: Any = None) -> Any:
    found = db.execute("SELECT value FROM facts WHERE name = ?", [name]).fetchone()
    return json.decode(found[0]) if found else default


def set_fact(db: Connection, name: str, value: Any) -> None:
    db.execute("REPLACE INTO facts VALUES (?, ?)", [name, json.encode(value)])


def json_list(values: Any) -> str:
    """Return a list of numbers as a parameter for `json_each`, since a statement takes only so many parameters."""
    return json.encode(values).decode()
