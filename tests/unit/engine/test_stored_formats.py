"""Each file in `stored/` was written by a release, from `blobs(1000)` under the key "pump". Never rewrite one."""

from pathlib import Path

import pytest

from argand.engine.engine import Engine
from argand.model.settings import ModelSettings
from argand.storage import read_checkpoint
from tests.support import blobs, readings_of


@pytest.mark.parametrize("name", ["format-1.argand"])
def test_a_released_checkpoint_opens_whole(name):
    engine = Engine(ModelSettings())
    engine.restore(read_checkpoint(Path(__file__).with_name("stored") / name))
    assert engine.mappers[""].model.seen == 1000
    results = engine.process(readings_of(blobs(1000)[:100], key="pump"))
    assert {result.status for result in results} == {"ok"}
    assert {result.cluster for result in results} == {1, 2, 3}
