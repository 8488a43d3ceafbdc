"""Argand's reach into aiokafka stays in one module, and a change of the library beneath it does not go unseen."""

import ast
import hashlib
from pathlib import Path

import aiokafka
import pytest

from argand.kafka.client import internals

LIBRARY, OURS = Path(aiokafka.__file__).parent, Path(internals.__file__)
# These are the library's files on whose workings `internals.py` depends, as they were when it was last checked.
CHECKED = {
    "client.py": "87089b71f8d1",
    "consumer/consumer.py": "842db228a133",
    "consumer/fetcher.py": "0f3cafd43438",
    "producer/message_accumulator.py": "8c0aa6f2096c",
    "producer/producer.py": "ff386e42465d",
    "producer/sender.py": "e5b7fbdb7379",
    "producer/transaction_manager.py": "b9e0ec76b1d0",
    "protocol/fetch.py": "c21ba3a9dd8f",
    "protocol/metadata.py": "e51ef8fd84f0",
    "record/default_records.py": "81e9ddec4814",
}


def private_names(path):
    """Return those that are looked up on anything but the object itself."""
    return {
        node.attr
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and node.attr.startswith("_") and not node.attr.endswith("__")
        if ast.unparse(node.value) != "self"
    }


def test_no_other_module_of_the_client_uses_private_names():
    assert [path.name for path in OURS.parent.glob("*.py") if private_names(path)] == [OURS.name]


@pytest.mark.parametrize("name", CHECKED)
def test_the_library_is_the_one_that_was_checked(name):
    digest = hashlib.sha256((LIBRARY / name).read_text().encode()).hexdigest()[:12]
    assert digest == CHECKED[name], (
        f"aiokafka {aiokafka.__version__} has changed {name}. Read the change against {OURS.name}, "
        f"run tests/kafka/test_traps.py, and then put {digest} here."
    )
