"""Inflict faults on the service and its broker, then check that nothing was lost or repeated.

python -m benchmarks.campaign [--seed N] [--map-per topic] [--faults N] [--messages N] ...
"""

import argparse
import faulthandler
import shutil
import signal
import sys
import tempfile
import time
from dataclasses import fields
from pathlib import Path

from benchmarks.campaign.run import Plan, run_campaign


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for field in fields(Plan):
        flag = f"--{field.name.replace('_', '-')}"
        parser.add_argument(flag, type=field.type, default=field.default, help="default: %(default)s")
    plan = Plan(**vars(parser.parse_args()))
    if plan.replicas < 2 or plan.map_per not in ("key", "topic") or plan.nodes not in (1, 3):
        parser.error("it needs two or more replicas, 1 or 3 nodes, and --map-per key or topic")
    faulthandler.register(signal.SIGUSR1)  # prints what each fault is waiting for
    folder, started_s = Path(tempfile.mkdtemp(prefix="argand-campaign-")), time.monotonic()

    def say(line: str) -> None:
        print(f"{time.monotonic() - started_s:5.0f} s  {line}", flush=True)

    say(f"{plan}; logs and topics stay in {folder} unless it passes")
    report = run_campaign(plan, folder, say)
    for name, value in vars(report).items():
        say(f"{name}: {value}")
    if report.violations:
        sys.exit(f"FAILED with seed {plan.seed}")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
