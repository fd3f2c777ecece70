"""Trains variants of the fast method for equal time on one thread, and scores them on the validation set.

python -m benchmarks.recipes DATA --minutes 5 --output runs/recipes
"""

import argparse
import json
import os
import subprocess
from pathlib import Path

from vanilla_training.run.logs import read_events

from .common import command, train_command

SMALL_CORPUS_PAIRS = 5000
# Each takes one ingredient away from the fast method.
VARIANTS = {
    "fast": {},
    "paper": {"method": "paper"},
    "no-muon": {"muon_learning_rate": 0.0, "warmup_steps": 400},
    "no-decay": {"decay_fraction": 0.0},
    "no-fitted-vocabulary": {"vocab_size": 8000},
    "no-ramp": {"ramp_epochs": 0},
    "no-weight-decay": {"weight_decay": 0.0},
    "no-subword-dropout": {"subword_dropout": 0.0},
    "no-lessons": {"lesson_fraction": 0.0},
}


def corpora(data: Path, output: Path) -> dict[str, tuple[Path, Path, str]]:
    """By name: the training prefix, the validation prefix and the target language."""
    for language in ("en", "de"):
        lines = (data / "multi30k" / f"train.{language}").read_bytes().split(b"\n")
        (output / f"first-pairs.{language}").write_bytes(b"\n".join(lines[:SMALL_CORPUS_PAIRS]))
    return {
        "5000": (output / "first-pairs", data / "multi30k" / "valid", "de"),
        "multi30k": (data / "multi30k" / "train", data / "multi30k" / "valid", "de"),
        "en-ja": (data / "en-ja" / "train", data / "en-ja" / "valid", "ja"),
    }


def run(arguments: list[str]) -> bytes:
    return subprocess.check_output(arguments, env={**os.environ, "OMP_NUM_THREADS": "1"})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--corpus", choices=["5000", "multi30k", "en-ja"], default="5000")
    parser.add_argument("--only", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    train, valid, language = corpora(arguments.data, arguments.output)[arguments.corpus]
    print("| Variant | Updates | Greedy BLEU | BLEU with its beam |\n|---|--:|--:|--:|")
    for name in arguments.only:
        folder = arguments.output / f"{arguments.corpus}-{name}"
        settings = {**VARIANTS[name], "max_minutes": arguments.minutes, "validate_every": 10**6}
        run(train_command(folder, settings, "--train", train, "--valid", valid, target_lang=language))
        finished, scores = (
            read_events(folder)[-1],
            json.loads(run(command("evaluate", folder, "--test", valid, "--json"))),
        )
        print(f"| {name} | {finished['step']:,} | {finished['model_bleu']:.1f} | {scores['bleu']:.1f} |", flush=True)


if __name__ == "__main__":
    main()
