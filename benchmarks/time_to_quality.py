"""Minutes from Multi30k's raw text to a model of 35 validation BLEU: python -m benchmarks.time_to_quality --help

Every contestant's rate falls to 0 at the end of its budget. So each gets the least budget, in hundreds of updates, that
reached the score in trials.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import sacrebleu

from .common import table

# Like Eole's recipe, this is for the one score. It teaches neither long sentences nor the copying of names.
TUNED = "lesson_fraction = 0\npeak_learning_rate = 0.008\n"
Commands = tuple[list[object], list[object]]  # to train into a folder, and to write its translations there
CommandsOf = Callable[[Path, Path, int], Commands]  # of the data, that folder and the updates


def ours(python: str, recipe: str, data: Path, run: Path, updates: int) -> Commands:
    (config := run.with_suffix(".toml")).write_text(recipe)
    command = [python, "-P", "-m", "vanilla_transformer"]  # -P: the package of that Python, and not this folder's
    corpus = ["--train", data / "train", "--valid", data / "valid", "--source-lang", "en", "--target-lang", "de"]
    return (
        [*command, "train", *corpus, "--config", config, "--max-steps", updates, "--output", run],
        [*command, "translate", run, "--input", data / "valid.en", "--output", run / "valid.de"],
    )


def eole(python: str, data: Path, run: Path, updates: int) -> Commands:
    command = [python, "-m", "benchmarks.eole_run"]
    return (
        [*command, "train", data / "train", run, updates],
        [*command, "translate", run, data / "valid.en", run / "valid.de"],
    )


def measure(commands_of: CommandsOf, data: Path, updates: int) -> tuple[float, float]:
    """Minutes and BLEU. The cache is new, so that the tokenizer is trained each time."""
    with tempfile.TemporaryDirectory() as folder:
        run, environment = Path(folder, "run"), {**os.environ, "HF_ASSETS_CACHE": folder}
        train, translate = (list(map(str, words)) for words in commands_of(data, run, updates))
        start = time.perf_counter()
        subprocess.run(train, check=True, env=environment, stdout=sys.stderr)
        minutes = (time.perf_counter() - start) / 60
        subprocess.run(translate, check=True, env=environment, stdout=sys.stderr)
        found, references = ((place / "valid.de").read_text("utf-8").splitlines() for place in (run, data))
    return minutes, sacrebleu.corpus_bleu(found, [references]).score


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the corpora")
    parser.add_argument("--eole-python", help="the Python of an environment that has Eole")
    parser.add_argument("--earlier-python", help="the Python of an environment that has the release f9f99ae")
    arguments = parser.parse_args()
    defaults = ("Ours", partial(ours, sys.executable, ""), 1000)
    contestants = [defaults, ("Ours, tuned", partial(ours, sys.executable, TUNED), 700)]
    if arguments.eole_python:
        contestants.append(("Eole, tuned", partial(eole, arguments.eole_python), 1500))
    if arguments.earlier_python:
        contestants.append(("f9f99ae", partial(ours, arguments.earlier_python, ""), 900))
    rows = []
    for name, commands_of, updates in [*contestants, defaults]:  # twice, to show the machine's drift
        minutes, bleu = measure(commands_of, arguments.data / "multi30k", updates)
        rows.append([name, f"{updates:,}", f"{minutes:.2f}", f"{bleu:.2f}"])
        print(*rows[-1], file=sys.stderr)
    print(table(["To 35 BLEU", "Updates", "Minutes", "BLEU"], rows))


if __name__ == "__main__":
    main()
