"""The ledger records what was sent, and what is owed for it. A message's `id` is its place there, and gives its key."""

from enum import IntEnum

KEYS = [f"pump-{number}" for number in range(61)]


class Owed(IntEnum):
    RESULT = 0
    REJECTION = 1
    NOTHING = 2  # a tombstone, or aborted, or deleted before it was read
    FRAGILE_RESULT = 3  # its input is deleted before a checkpoint, so what it taught may be lost


def key_of(message_id: int) -> str:
    return KEYS[message_id % len(KEYS)]
