"""Trains four architectures and two damaged Transformers on Multi30k, and writes the tables and plots of their results.

python -m benchmarks.baselines DATA --output runs/baselines

The same command again goes on where it stopped. `--only` runs some of the stages.
"""

import argparse
import json
from pathlib import Path

import torch

from ..machine import describe_machine
from .report import write_report
from .runs import ABLATIONS, ARCHITECTURES, ablation, comparison
from .timing import time_by_length

STAGES = [*ARCHITECTURES, *ABLATIONS, "timing"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=20, help="For each architecture.")
    parser.add_argument("--updates", type=int, default=600, help="For each ablation.")
    parser.add_argument("--test", default="test2016", help="Use valid while you try settings.")
    parser.add_argument("--only", nargs="+", choices=STAGES, default=STAGES)
    arguments = parser.parse_args()
    corpus, output = arguments.data / "multi30k", arguments.output
    output.mkdir(parents=True, exist_ok=True)
    path = output / "results.json"
    results = json.loads(path.read_bytes()) if path.exists() else {}
    settings = {"minutes": arguments.minutes, "updates": arguments.updates, "test": arguments.test}
    if results.setdefault("settings", settings) != settings:
        parser.error(f"{path} was made with {results['settings']}; choose another --output.")
    for stage in arguments.only:
        if stage in results:
            continue
        if stage in ARCHITECTURES:
            result = comparison(stage, corpus, arguments.test, output, arguments.minutes)
        elif stage in ABLATIONS:
            result = ablation(stage, corpus, arguments.test, output, arguments.updates)
        else:
            result = time_by_length()
        results[stage] = {**result, "machine": describe_machine(), "threads": torch.get_num_threads()}
        path.write_text(json.dumps(results, indent=1))
    print(write_report(results, output))


if __name__ == "__main__":
    main()
