"""Each release runs from the repository's history, and today's code takes its service over."""

import io
import json
import os
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest

from argand.engine.state.migrations import VERSION
from tests.kafka.test_ctl import ctl, pump
from tests.support import json_lines, run_argand

RELEASES = {1: "f8b94c9", 2: "e39951e"}  # 0.1.0 and 0.2.0, by the format that each stores


@pytest.fixture(params=RELEASES)
def version(request):
    return request.param


@pytest.fixture
def released(version):
    """The environment in which `argand` is that release. It is kept, to spare the next run its compile."""
    commit = RELEASES[version]
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "argand" / f"release-{commit}"
    if not (folder / "service").exists():
        archive = subprocess.run(
            ["git", "archive", commit, "service"], cwd=Path(__file__).parents[2], capture_output=True
        )
        if archive.returncode:
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"this copy lacks the commit {commit}")
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
            tar.extractall(folder, filter="data")
    return os.environ | {"PYTHONPATH": str(folder / "service")}


def test_a_killed_service_of_a_release_is_taken_over(pipeline, version, released):
    healthy, faulty, mended = pump(800, 2.3), pump(200, 7.1), pump(400, 2.3)
    names = [f"--brokers={pipeline.address}", f"--output-topic={pipeline.output}", f"--group={pipeline.group}"]
    pipeline.create()
    pipeline.produce(healthy)
    old = pipeline.serve("--checkpoint-seconds=3600", env=released, is_release=True)
    old.wait_mapped(800)
    cluster = pipeline.wait_results(800)[700]["cluster"]
    assert run_argand("ctl", "name", cluster, "steady", *names, env=released).returncode == 0
    pipeline.produce(faulty)  # its alarm opens after the last checkpoint
    old.wait_mapped(1000)
    old.kill()
    assert {record.value()[4:12] for record in pipeline.records(pipeline.state) if record.value()} == {
        b"ARGAND" + version.to_bytes(2)
    }

    pipeline.produce(mended)
    new = pipeline.serve(has_page=True)
    results = pipeline.wait_results(1400)
    lines = "\n".join(map(json.dumps, healthy + faulty + mended))
    expected = json_lines(run_argand("map", "-", input=lines, env=released).stdout)
    assert [result["source"]["offset"] for result in results] == list(range(1400))
    for field in ("map", "cluster"):
        assert np.mean([ours[field] == theirs[field] for ours, theirs in zip(results, expected, strict=True)]) > 0.98
    before, after = (np.mean([complex(r["re"], r["im"]) for r in part]) for part in (results[700:800], results[1300:]))
    assert abs(after - before) < 0.25
    assert "warming" not in {result["status"] for result in results[400:]}
    opened, closed = [a for a in pipeline.wait_results(2, f"{pipeline.output}.alerts") if a["event"] != "updated"]
    assert (closed["incident"], closed["resolution"]) == (opened["incident"], "recovered")
    assert "(steady)" in ctl(pipeline, "status")

    new.stop()
    downgraded = pipeline.serve(env=released, is_release=True)
    assert downgraded.process.wait(120) == 1
    assert f"format version {VERSION}" in downgraded.log.read_text()
