"""The cache of compiled loops, and running the kernels as plain Python."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import argand
from tests.support import blobs, json_lines, run_argand, write_csv

WITHOUT_FILLING = """
import runpy
from argand.model.jit import filling
filling.is_done.set()
runpy.run_module("argand", run_name="__main__")
"""
LOOP = """
from argand.model.callee import answer
from argand.model.jit.kernels import batch_loop

@batch_loop(is_optional=True)
def loop():
    return answer()
"""
CALLEE = """
from argand.model.jit.kernels import kernel

@kernel
def answer():
    return {}
"""
# Permissions would not stop root.
NO_WRITING = """
import tempfile
def refuse(*arguments, **options):
    raise PermissionError
tempfile.TemporaryFile = refuse
"""


@pytest.fixture
def installed(tmp_path):
    """A copy of the package, with a small loop whose kernel is in another file."""
    shutil.copytree(Path(argand.__file__).parent, tmp_path / "argand", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "argand/model/small_loop.py").write_text(LOOP)
    (tmp_path / "argand/model/callee.py").write_text(CALLEE.format(1))
    return tmp_path


def run_loop(folder, **variables):
    environment = os.environ | {"PYTHONPATH": str(folder), "NUMBA_CACHE_DIR": "", "NUMBA_DEBUG_CACHE": "1"} | variables
    code = "from argand.model.small_loop import loop; print(loop()())"
    return subprocess.run(
        [sys.executable, "-B", "-c", code], env=environment, capture_output=True, text=True, check=True
    )


def test_a_changed_kernel_in_another_file_is_compiled_again(installed):
    assert "data saved" in run_loop(installed).stdout
    assert "data loaded" in run_loop(installed).stdout
    (installed / "argand/model/callee.py").write_text(CALLEE.format(2))
    assert run_loop(installed).stdout.splitlines()[-1] == "2"
    assert len(list(installed.rglob("*.nbc"))) == 1


def test_with_no_writable_cache_it_compiles_and_says_so(installed):
    """A file stands where each folder would be, which stops root too."""
    blocked = installed / "argand/model/__pycache__"
    blocked.touch()
    done = run_loop(installed, HOME=str(blocked), XDG_CACHE_HOME=str(blocked))
    assert (done.stdout, done.stderr.count("Set NUMBA_CACHE_DIR")) == ("1\n", 1)


def test_a_filled_cache_is_used_by_one_who_may_not_write_it(installed):
    run_loop(installed, NUMBA_CACHE_DIR=str(installed / "cache"))
    (installed / "sitecustomize.py").write_text(NO_WRITING)
    assert "data loaded" in run_loop(installed, NUMBA_CACHE_DIR=str(installed / "cache")).stdout


def test_ctl_does_not_load_the_compiler():
    code = "import sys, argand.cli.ctl; print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.slow
def test_the_kernels_run_as_plain_python(tmp_path):
    rows = write_csv(tmp_path / "rows.csv", blobs(450))
    compiled, plain = (
        json_lines(run_argand("map", rows, env=os.environ | {"NUMBA_DISABLE_JIT": flag}).stdout) for flag in "01"
    )
    assert len(plain) == 450
    for field, tolerance in (("re", 0.021), ("im", 0.021), ("novelty", 0.001), ("cluster", 0)):
        assert [result[field] for result in plain] == pytest.approx([r[field] for r in compiled], abs=tolerance)


@pytest.mark.slow
def test_optimising_each_loop_whole_gives_the_same_bits_as_plain_numba(tmp_path):
    """The usual cache is filled by `whole_program.py`. A process that takes it for filled compiles for itself."""
    rows = blobs(3000, features=9)
    rows[2500:2550, 0] += 50
    rows[::7, 3] = float("nan")
    arguments = ["map", write_csv(tmp_path / "rows.csv", rows), "--checkpoint"]
    plain = subprocess.check_output(
        [sys.executable, "-c", WITHOUT_FILLING, *arguments, tmp_path / "plain"],
        env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")},
        text=True,
    )
    assert list((tmp_path / "cache").rglob("*.nbc")) and '"alarm"' in plain
    assert json_lines(run_argand(*arguments, tmp_path / "whole").stdout) == json_lines(plain)
    assert (tmp_path / "whole").read_bytes() == (tmp_path / "plain").read_bytes()
