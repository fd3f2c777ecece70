"""Training and decoding speed on a CPU, beside the peers: python -m benchmarks.speed --help"""

import argparse
import importlib.util
import json
import os
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

from .calls import deployed_calls, generate_calls, translator_calls
from .decoding import decoding
from .machine import describe_machine
from .race import Contestant, Result, race, started, summarised
from .report import draw_chart, tables
from .workloads import Size, in_rounds

MULTI30K_MODEL = Path(__file__).with_name("multi30k-en-de")
PARTS = ("train-tiny", "train-base", "decode-tiny", "decode-base", "call-translator", "call-generate", "call-deployed")
# Timed rounds, then in each round the updates and their tokens.
EFFORT = {"tiny": (5, 5, 2000), "base": (3, 1, 2000)}


def training(size: Size, workload: dict[str, Any], eole: str | None, folder: Path) -> dict[str, Result]:
    rounds, updates, tokens = EFFORT[size.name]
    count = (rounds + 1) * updates
    by_length, at_random = size.sorted_batches(count, tokens), size.random_batches(count, size.sentences_in(tokens))
    entries = [
        (Contestant("Ours", "trainers:ours"), by_length),
        (Contestant("Marian, random batches", "trainers:stock_script", {"marian": True, "update": True}), at_random),
        (Contestant("Marian, sorted batches", "trainers:tuned_marian"), by_length),
        (Contestant("torch.nn.Transformer", "trainers:torch_transformer"), by_length),
    ]
    if eole:
        entries.append((Contestant("Eole", "eole_trainer:eole", python=eole), by_length))
    events = {f"Training {size.name}": entries}
    if size.name == "base":
        events["Stock script, base"] = [entries[0], entries.pop(1)]  # all at once would not fit in 24 GB
        events["Plain forward and backward, base"] = [
            (
                Contestant(name, "trainers:stock_script", {"marian": marian, "update": False}),
                size.random_batches(count, 64),
            )
            for name, marian in (("Ours", False), ("Marian", True))
        ]

    results, square, repeats = {}, 1024, 50
    for title, entries in events.items():
        contestants = [Contestant("limit", "trainers:matrix_products"), *(contestant for contestant, _ in entries)]
        plans = [[[0] * repeats] * (rounds + 1), *(in_rounds(batches, updates) for _, batches in entries)]
        with started(contestants, {**workload, "shape": size.shape, "square": square}, folder) as workers:
            answers = race(dict(zip(workers, plans, strict=True)))
        limit = summarised(answers["limit"], [2 * square**3 * repeats] * rounds)["rates"]
        results[title] = {}
        for contestant, plan in zip(contestants[1:], plans[1:], strict=True):
            targets = [sum(len(row) for batch in batches for row in batch[1]) for batches in plan[1:]]
            flops = [sum(map(size.training_flops, batches)) for batches in plan[1:]]
            useful = summarised(answers[contestant.name], flops)["rates"]
            result = summarised(answers[contestant.name], targets)
            results[title][contestant.name] = {**result, "used": useful, "limit": limit, "unit": "GFLOP/s"}
    return results


def events_of(part: str, arguments: argparse.Namespace, workload: dict[str, Any], folder: Path) -> dict[str, Result]:
    if part == "call-translator":
        return translator_calls(arguments.tiny_model, arguments.data, workload, folder)
    if part == "call-generate":
        return generate_calls(arguments.data, workload, folder)
    if part == "call-deployed":
        return deployed_calls(arguments.data, workload, folder)
    work, name = part.split("-")
    size = Size(name, arguments.data, arguments.tiny_model if name == "tiny" else None)
    if work == "train":
        return training(size, workload, arguments.eole_python, folder)
    return decoding(size, workload, folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds the corpora")
    parser.add_argument("--tiny-model", type=Path, default=MULTI30K_MODEL, help="a tiny model trained on Multi30k")
    parser.add_argument("--eole-python", help="the Python of an environment that has Eole")
    parser.add_argument("--precision", choices=("fp32", "bf16"), default="fp32", help="of training")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--output", type=Path, default=Path("runs/speed"), help="for speed.json, .md and .png")
    arguments = parser.parse_args()

    workload = {"device": "cpu", "precision": arguments.precision, "threads": len(os.sched_getaffinity(0))}
    libraries = [name for name in ("torch", "transformers", "ctranslate2") if importlib.util.find_spec(name)]
    report: dict[str, Any] = {
        "machine": describe_machine(),
        "setup": {**workload, **{name: version(name) for name in libraries}},
        "events": {},
    }
    arguments.output.mkdir(parents=True, exist_ok=True)
    for part in arguments.only:
        print(f"Running {part}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as folder:
            report["events"] |= events_of(part, arguments, workload, Path(folder))
        (arguments.output / "speed.json").write_text(json.dumps(report, indent=1))
    (arguments.output / "speed.md").write_text(tables(report))
    draw_chart(report, arguments.output / "speed.png")
    print(tables(report))


if __name__ == "__main__":
    main()
