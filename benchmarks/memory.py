"""What a translation memory gains and costs: python -m benchmarks.memory DATA [MODEL]"""

import argparse
import os
import random
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import sacrebleu

from vanilla_transformer import Translator, bundled_model_path
from vanilla_transformer.io.lines import read_lines

from .common import command, table
from .machine import describe_machine

_ROUNDS, _TIMED_SENTENCES = 3, 250


def sides(prefix: Path) -> list[list[str]]:
    return [list(read_lines(Path(f"{prefix}.{language}"))) for language in ("fr", "en")]


def bleu(translator: Translator, test: Path) -> str:
    sources, references = sides(test)
    return f"{sacrebleu.corpus_bleu(translator.translate_quietly(sources), [references]).score:.2f}"


def enlarge(memory: Path, prefix: Path, pairs: int) -> None:
    """The real pairs, among others that join the halves of two. So its words are as common as in a real memory."""
    real, generator = list(zip(*sides(memory), strict=True)), random.Random(0)
    made = list(real)
    while len(made) < pairs:
        words = [[side.split() for side in pair] for pair in generator.sample(real, 2)]
        made.append(tuple(" ".join(a[: len(a) // 2] + b[len(b) // 2 :]) for a, b in zip(*words, strict=True)))
    generator.shuffle(made)
    for language, lines in zip(("fr", "en"), zip(*made, strict=True), strict=True):
        Path(f"{prefix}.{language}").write_text("\n".join(lines) + "\n", encoding="utf-8")


def one_line(model: str, memory: Path) -> str:
    """The time and peak memory of a whole command."""
    start = time.perf_counter()
    process = subprocess.Popen(
        command("translate", model, "--memory", memory), stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
    )
    process.stdin.write(b"Le ministre peut annuler le permis.\n")
    process.stdin.close()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError("Translating failed; its error is above.")
    return f"{time.perf_counter() - start:.1f} s, {usage.ru_maxrss * 1024 / 1e9:.2f} GB"


def time_ratios(translators: list[Translator], sources: list[str]) -> list[float]:
    """Of each to the one before it. They take turns, after a round to warm up."""
    rounds = []
    for _ in range(1 + _ROUNDS):
        rounds.append([])
        for translator in translators:
            start = time.perf_counter()
            translator.translate_quietly(sources)
            rounds[-1].append(time.perf_counter() - start)
    return [statistics.median(own[n] / own[n - 1] for own in rounds[1:]) for n in range(1, len(translators))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("model", nargs="?", default=str(bundled_model_path()))
    parser.add_argument("--pairs", type=int, default=500_000, help="of the large memory")
    arguments = parser.parse_args()
    laws, model = arguments.data / "laws-fr-en", arguments.model
    print(describe_machine())
    with tempfile.TemporaryDirectory() as folder:
        os.environ["HF_ASSETS_CACHE"], large = folder, Path(folder, "large")
        with ProcessPoolExecutor(1) as pool:  # a child's peak memory would start from that of this process
            pool.submit(enlarge, laws / "memory", large, arguments.pairs).result()
        rows = [[str(own.name), one_line(model, own), one_line(model, own)] for own in (laws / "memory", large)]
        print(table(["Memory", "One line, the first time", "Again"], rows))
        translators = [Translator.from_pretrained(model, memory=own) for own in (None, laws / "memory", large)]
        small, larger = time_ratios(translators, sides(laws / "valid")[0][:_TIMED_SENTENCES])
        print(f"Time against no memory: {small:.2f}. With the large memory, against the real one: {larger:.2f}.")
        tests = (laws / "test", arguments.data / "tatoeba-fr-en/test")
        rows = [[test.parent.name, *(bleu(own, test) for own in translators[:2])] for test in tests]
        print(table(["BLEU", "Alone", "With the memory"], rows))


if __name__ == "__main__":
    main()
