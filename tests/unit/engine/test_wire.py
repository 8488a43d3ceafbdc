import json
from pathlib import Path

import pytest

from argand.engine import wire
from argand.engine.engine import Engine
from argand.engine.results import MAX_ORIGINAL_BYTES, encode, encode_rejection
from argand.model.settings import ModelSettings
from argand.readings.reading import Offset, Rejected
from schemas import generate
from tests.support import blobs, readings_of


def test_the_schemas_are_current():
    folder = Path(generate.__file__).parent
    stored = {path.name: path.read_text(encoding="utf-8") for path in folder.glob("*.json")}
    assert stored == generate.documents(), "run `python schemas/generate.py`"


def test_results_are_what_the_wire_model_would_write():
    for result in Engine(ModelSettings()).process(readings_of(blobs(600), key="pump")).outcomes:
        assert wire.Result.model_validate_json(encode(result)).model_dump(
            mode="json", exclude_unset=True
        ) == json.loads(encode(result))


@pytest.mark.parametrize("size", [0, 5, MAX_ORIGINAL_BYTES, 5_000_000])
def test_a_rejection_holds_the_original_and_fits_a_default_broker(size):
    encoded = encode_rejection(Rejected("too_large", "why"), Offset(1, 2), b"\xff" * size)
    rejection = wire.Rejection.model_validate_json(encoded)
    assert len(encoded) < 1_000_000
    assert rejection.original == b"\xff" * min(size, MAX_ORIGINAL_BYTES)
    assert (rejection.size, rejection.truncated) == (size, size > MAX_ORIGINAL_BYTES)
