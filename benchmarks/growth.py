"""Measure how cost grows with features, keys and the length of the stream, and whether memory stays flat.

python -m benchmarks.growth [--data FILE.csv.gz] [--only PART]... [--quick]
"""

import argparse
import gc
from pathlib import Path

from benchmarks.engine_growth import load_compiled_code, report_features, report_keys, report_length
from benchmarks.measuring import load_features
from benchmarks.memory_growth import report_memory

PARTS = ("features", "keys", "length", "memory")
WIDTHS, KEY_COUNTS = (4, 16, 64, 256, 1024, 4096), (1, 10, 100, 1000, 10_000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a CSV file of features; by default, 16 simulated ones")
    parser.add_argument("--only", action="append", choices=PARTS, help="run this part; repeatable")
    parser.add_argument("--quick", action="store_true", help="one short run of each, to see that it works")
    options = parser.parse_args()
    gc.set_threshold(200_000)  # as `argand` does
    parts, rows = options.only or PARTS, load_features(options.data)
    runs, short, long = (1, 20_000, 1_000_000) if options.quick else (5, 100_000, 20_000_000)
    print(f"Median (range) of {runs} runs.\n", flush=True)
    load_compiled_code(rows)
    if "features" in parts:
        report_features(WIDTHS, short // 5, runs)
    if "keys" in parts:
        report_keys(rows, KEY_COUNTS, max(20_000, short * 2 // 5), runs)
    if "length" in parts:
        report_length(rows, short, runs)
    if "memory" in parts:
        report_memory(rows, long)


if __name__ == "__main__":
    main()
