import json
from pathlib import Path

import pytest

from argand.engine import wire
from argand.engine.commands import Command
from argand.engine.engine import Engine
from argand.engine.results import MAX_ORIGINAL_BYTES, encode, encode_rejection, encode_within
from argand.engine.settings import EngineSettings
from argand.model.settings import ModelSettings
from argand.readings.reading import Offset, Rejected
from schemas import generate
from tests.support import blobs, reading, readings_of


def test_the_schemas_are_current():
    folder = Path(generate.__file__).parent
    stored = {path.name: path.read_text(encoding="utf-8") for path in folder.glob("*.json")}
    assert stored == generate.documents(), "run `python schemas/generate.py`"


def test_results_are_what_the_wire_model_would_write():
    for result in Engine(ModelSettings()).process(readings_of(blobs(600), key="pump")).outcomes:
        assert wire.Result.model_validate_json(encode(result)).model_dump(
            mode="json", exclude_unset=True
        ) == json.loads(encode(result))


def test_with_values_a_result_has_its_sensors_as_they_were_read_and_its_clusters_name():
    engine = Engine(ModelSettings(), EngineSettings(with_values=True))
    rows = [{"vib": a, "rpm": b} for a, b, *_ in blobs(900).tolist()]
    cluster = engine.process([reading(row) for row in rows]).outcomes[-1].cluster
    engine.execute(Command("1", "name", cluster=cluster, name="idle"))
    named, partial = engine.process([reading(rows[-1]), reading({"vib": None, "rpm": 2.5})]).outcomes
    result = wire.Result.model_validate_json(encode(named))
    assert (result.values, result.cluster_name) == (rows[-1], "idle")
    assert json.loads(encode(partial))["values"] == {"vib": None, "rpm": 2.5}
    assert json.loads(encode_within(named, len(encode(named)) - 1)) == json.loads(encode(named)) | {"values": None}
    assert b"values" not in encode(Engine(ModelSettings()).process([reading(rows[0])]).outcomes[0])


@pytest.mark.parametrize("size", [0, 5, MAX_ORIGINAL_BYTES, 5_000_000])
def test_a_rejection_holds_the_original_and_fits_a_default_broker(size):
    encoded = encode_rejection(Rejected("too_large", "why"), Offset(1, 2), b"\xff" * size)
    rejection = wire.Rejection.model_validate_json(encoded)
    assert len(encoded) < 1_000_000
    assert rejection.original == b"\xff" * min(size, MAX_ORIGINAL_BYTES)
    assert (rejection.size, rejection.truncated) == (size, size > MAX_ORIGINAL_BYTES)
