"""`argand map` is taught faults from a history, and tries settings against a checkpoint. The pump is simulated."""

import numpy as np
import pytest

from tests.support import json_lines, run_argand


def history(path, seed, faults, marks=None):
    rows = np.random.default_rng(seed).normal([2.3, 60], [0.1, 0.5], (2000, 2))
    names = np.full(len(rows), "ok", object)
    for start in faults:
        rows[start : start + 30, 0] += 5
        names[start : start + 30] = marks
    lines = [f"{a:.3f},{b:.3f}" + f",{name}" * bool(marks) for (a, b), name in zip(rows, names, strict=True)]
    path.write_text("\n".join(["vibration,temp" + ",fault" * bool(marks), *lines]) + "\n")
    return path


def alerts_of(path, *options):
    done = run_argand("map", path, "--alerts", alerts := path.with_suffix(".jsonl"), *options)
    assert done.returncode == 0, done.stderr
    return json_lines(alerts.read_text()), done.stderr


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    """The fault is in the warm-up, where it would have been learned as normal."""
    folder = tmp_path_factory.mktemp("taught")
    marked = history(folder / "marked.csv", 0, [100, 300], "worn bearing")
    assert "Known faults: worn bearing" in alerts_of(marked, "--teach=fault", "--checkpoint", folder / "map.argand")[1]
    return folder / "map.argand"


def test_a_dry_run_pages_for_the_taught_fault_by_name_and_leaves_the_checkpoint(taught, tmp_path):
    before, later = taught.read_bytes(), history(tmp_path / "later.csv", 1, [900])
    alerts, notes = alerts_of(later, "--checkpoint", taught, "--dry-run")
    assert [(each["event"], each["label"]) for each in alerts] == [
        ("opened", "worn bearing"),
        ("closed", "worn bearing"),
    ]
    assert "like worn bearing: vibration" in notes
    assert alerts_of(later, "--checkpoint", taught, "--dry-run")[0] == alerts
    assert taught.read_bytes() == before


def test_marks_that_teach_nothing_and_a_misspelt_context_are_pointed_out(tmp_path):
    _, notes = alerts_of(history(tmp_path / "healthy.csv", 0, [], "unused"), "--teach=fault", "--context=tmp")
    assert "no fault was taught" in notes
    assert "--context 'tmp' is no sensor" in notes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--dry-run"], "needs a --checkpoint"),
        (["--dry-run", "--checkpoint=absent.argand"], "cannot use the checkpoint"),
        (["--teach=falt"], "matches no column"),
        (["--teach=fault", "--color=temp"], "on the same column"),
    ],
)
def test_options_that_cannot_work_are_refused(options, message, tmp_path):
    done = run_argand("map", history(tmp_path / "marked.csv", 0, [100], "leak"), *options, cwd=tmp_path)
    assert (done.returncode != 0, message in done.stderr) == (True, True)
