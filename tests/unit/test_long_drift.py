import numpy as np
import pytest
from msgspec import msgpack

from argand import StreamMap
from argand.storage import read_checkpoint
from tests.support import drifting


@pytest.mark.slow
def test_ten_million_drifting_readings_stay_spread_out_and_off_the_edge(tmp_path):
    model, sizes = StreamMap(), []
    for block, rows in enumerate(drifting(blocks=1000, block_rows=10_000, features=4), start=1):
        model.learn_many(rows)
        if block % 100 == 0:
            places = model.transform_many(rows)
            assert places.std(0).max() > 0.1
            assert np.mean(abs(places).max(1) == 1) < 0.01
            model.save(tmp_path / "map")
            sizes.append(len(msgpack.encode(read_checkpoint(tmp_path / "map"))))
    assert max(sizes) < 1.05 * min(sizes)
