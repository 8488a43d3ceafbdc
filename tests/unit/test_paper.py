import doctest
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from argand.cli.main import main
from argand.paper.experiments import BALL_CENTRES, balls
from argand.paper.measures import movement, separable


def test_the_command_writes_its_tables_and_figures(tmp_path: Path) -> None:
    result = CliRunner().invoke(main, ["paper", "--out", str(tmp_path / "new"), "--seeds", "4"])
    assert result.exit_code == 0, result.output
    report = (tmp_path / "new/results.md").read_text(encoding="utf-8")
    assert report in result.stdout
    assert report.count("| Kohonen map |") == report.count("| default rule |") == 3
    assert "nan" not in report
    assert [path.read_bytes()[1:4] for path in tmp_path.glob("new/*.png")] == [b"PNG"] * 4


def test_the_balls_have_unit_radius_and_do_not_touch() -> None:
    rows, labels = balls(0)
    assert 0.95 < np.linalg.norm(rows - BALL_CENTRES[labels], axis=1).max() <= 1
    assert np.linalg.norm(BALL_CENTRES[0] - BALL_CENTRES[1]) > 2


@pytest.mark.parametrize(
    ("points", "expected"),
    [([0, 1j, 1, 1 + 1j], True), ([0, 1 + 1j, 1, 1j], False), ([0, 1j, 1j, 2j], False), ([0, 2, 1, 3], False)],
)
def test_separability_by_a_line(points: list[complex], expected: bool) -> None:
    assert separable(np.array(points, complex), np.arange(4) < 2) is expected


def test_movement_ignores_a_shift_of_the_whole_map() -> None:
    y = np.array([0, 1, 2j])
    assert [movement(y, y + 5j), movement(y, 2 * y)] == pytest.approx([0, 1])


def test_the_documented_examples_run() -> None:
    outcome = doctest.testfile(str(Path(__file__).parents[2] / "docs/paper.md"), False, encoding="utf-8")
    assert outcome.attempted and not outcome.failed
