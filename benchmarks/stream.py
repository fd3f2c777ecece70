"""Time and memory of the whole translate command as a file grows: python -m benchmarks.stream --help"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from vanilla_transformer.io.lines import read_lines

from .common import command, table

RUNS = {1: 9, 2_500: 3, 25_000: 1}  # by the number of lines


def measure(checkout: Path, *arguments: object) -> tuple[float, float]:
    """Seconds, and the peak in megabytes."""
    start = time.monotonic()
    process = subprocess.Popen(command("translate", *arguments), stdout=subprocess.DEVNULL, cwd=checkout)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("Translating failed; its error is above.")
    return time.monotonic() - start, usage.ru_maxrss * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="a file of French sentences")
    parser.add_argument("--beside", type=Path, help="a checkout of another version, to run in turn with this one")
    arguments = parser.parse_args()
    lines = list(dict.fromkeys(read_lines(arguments.text)))
    random.Random(0).shuffle(lines)
    here, rows = Path(__file__).parents[1], []
    ways = {"Default": [here], "int8": [here, "--precision", "int8"], "On torch": [here, "--backend", "torch"]}
    ways |= {arguments.beside.name: [arguments.beside]} if arguments.beside else {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "text")
        for count, runs in RUNS.items():
            path.write_text("".join(line + "\n" for line in lines[:count]), encoding="utf-8")
            rounds = [[measure(*way, "--input", path) for way in ways.values()] for _ in range(runs)]
            medians = [map(median, zip(*own, strict=True)) for own in zip(*rounds, strict=True)]
            rows.append([f"{count:,}", *(f"{seconds:.2f} s, {peak:.0f} MB" for seconds, peak in medians)])
    from .machine import describe_machine  # only now: a child's peak starts from ours, and this imports torch

    print(describe_machine(), table(["Lines", *ways], rows), sep="\n\n")


if __name__ == "__main__":
    main()
