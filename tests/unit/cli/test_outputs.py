import json
import os
import resource
import signal
import socket
import stat
import subprocess

import click
import numpy as np
import pytest

from argand.engine.engine import Engine
from argand.engine.state.snapshot import Snapshot
from argand.model.settings import ModelSettings
from argand.storage import write_checkpoint
from tests.support import ARGAND, json_lines, run_argand, write_csv

ALARMING = ["--warm-up", "600", "--sensitivity", "0.8"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    rows = np.random.default_rng(0).normal(size=(900, 2))
    rows[700:750, 1] += 50
    write_csv(tmp_path / "rows.csv", rows)
    (tmp_path / "old.html").write_text("old")
    (tmp_path / "old.png").write_text("old")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def shell(arguments, **options):
    command = ["bash", "-c", f'exec "$@" {arguments}', "-", *ARGAND]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


@pytest.mark.parametrize(
    "arguments",
    [
        "map rows.csv --alerts old.html --report ./old.html",
        "map rows.csv --checkpoint new.png --plot new.png",
        "map rows.png --plot rows.png",
        "map - --plot rows.png < rows.csv",
        "map rows.csv --report old.html >> old.html",
        "peek rows.csv >> rows.csv",
    ],
)
def test_no_command_overwrites_a_file_that_it_uses(folder, arguments):
    os.link("rows.csv", "rows.png")
    before, done = contents(folder), shell(arguments, input="")
    assert done.returncode == 2 and "would overwrite" in done.stderr
    assert contents(folder) == before


def test_an_export_does_not_overwrite_the_password_file(folder):
    with socket.create_server(("127.0.0.1", 0)) as no_broker:
        login = "--sasl-mechanism PLAIN --sasl-username user --sasl-password-file old.html"
        done = shell(f"ctl export old.html {login} --brokers 127.0.0.1:{no_broker.getsockname()[1]}")
    assert "FILE would overwrite old.html, which this command reads as --sasl-password-file" in done.stderr


def test_other_names_for_a_file_that_does_not_exist_yet_are_recognised(folder):
    from argand.cli.paths import check_paths

    (folder / "link").symlink_to("new")
    (folder / "here").symlink_to(".")
    for other in ("link", "here/new", f"../{folder.name}/new"):
        with pytest.raises(click.UsageError, match=r"--b would overwrite .* writes as --a"):
            check_paths({}, {"--a": folder / "new", "--b": folder / other})


@pytest.mark.parametrize(("option", "name"), [("--report", "old.html"), ("--plot", "old.png"), ("--alerts", "old.png")])
def test_a_failed_write_leaves_the_last_file(folder, option, name):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    before = contents(folder)
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}  # Python would leave cut-off bytecode for later runs.
    done = run_argand("map", "rows.csv", *ALARMING, option, name, preexec_fn=limit_file_size, env=environment)
    assert contents(folder) == before
    assert done.returncode == 1 and f"File too large: '{name}'" in done.stderr


def test_a_replaced_file_keeps_its_permissions_and_the_links_to_it(folder):
    (folder / "link").symlink_to("old.png")
    (folder / "old.png").chmod(0o640)
    write_checkpoint(folder / "link", Engine(ModelSettings()).snapshot())
    assert (folder / "link").is_symlink() and (folder / "old.png").read_bytes() != b"old"
    assert stat.S_IMODE((folder / "old.png").stat().st_mode) == 0o640


@pytest.mark.parametrize("name", ["/dev/stdout", "-"])
def test_alerts_can_share_a_redirected_standard_output(folder, name):
    (folder / "log").write_text("{}\n")
    assert shell(f"map rows.csv {' '.join(ALARMING)} --alerts {name} --report /dev/null >> log").returncode == 0
    lines = json_lines((folder / "log").read_text())
    assert (len(lines), sum("incident" in line and "event" in line for line in lines)) == (1 + 900 + 2, 2)
    assert stat.S_ISCHR(os.lstat("/dev/null").st_mode)


def test_a_report_can_go_to_a_named_pipe(folder):
    os.mkfifo("pipe.html")
    with subprocess.Popen([*ARGAND, "map", "rows.csv", "--report", "pipe.html"], stdout=subprocess.DEVNULL) as process:
        assert "</html>" in (folder / "pipe.html").read_text()
    assert process.returncode == 0 and (folder / "pipe.html").is_fifo()


def test_the_alerts_of_live_input_can_be_followed(folder):
    command = [*ARGAND, "map", "-", *ALARMING, "--alerts", "alerts"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write((folder / "rows.csv").read_bytes())
        process.stdin.flush()
        assert all(process.stdout.readline() for _ in range(900))
        assert len(json_lines((folder / "alerts").read_text())) == 2


def test_a_stop_signal_keeps_the_alerts_so_far(folder):
    (folder / "long.csv").write_text((folder / "rows.csv").read_text() + "0.1,0.2\n0.2,0.1\n" * 50_000)
    command = [*ARGAND, "map", "long.csv", *ALARMING, "--alerts", "alerts"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGTERM)
        assert len(process.stdout.readlines()) < 100_000
    assert json.loads((folder / "alerts").read_text().splitlines()[0])["event"] == "opened"


def test_an_alert_with_no_source_is_reported(folder):
    """A level that has only risen is taken for a total. Its fall resets the machine, which closes the incident."""
    random = np.random.default_rng(0)
    steps = np.concatenate([random.uniform(0.5, 1.5, 600), random.uniform(10, 14, 80), -np.ones(120)])
    write_csv(folder / "tank.csv", np.column_stack([steps.cumsum(), random.normal(20, 1, 800)]).round(2))
    done = run_argand("map", "tank.csv", "--alerts", "alerts", "--report", "old.html")
    assert done.returncode == 0 and len(json_lines(done.stdout)) == 800
    assert None in [alert["source"] for alert in json_lines((folder / "alerts").read_text())]
    assert "\nalarm closed (reset)" in done.stderr


def test_a_new_checkpoint_is_private(tmp_path):
    write_checkpoint(tmp_path / "map", Snapshot({}))
    assert stat.S_IMODE((tmp_path / "map").stat().st_mode) == 0o600
