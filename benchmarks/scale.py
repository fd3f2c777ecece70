"""Time and memory from raw text to the first update, on a generated corpus: python -m benchmarks.scale --help"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from .common import train_command
from .machine import describe_machine

_WORD_TYPES, _BLOCK = 1_000_000, 50_000
_FAITHFUL = 0.9  # the share of a side's words that stand for what the pair has in common
_ALPHABETS = {"en": ("tnshrdlcmwfgpb", "eaoiu"), "de": ("nrsthdlcgmbwfkz", "eiauoäü")}


def _words(language: str, generator: np.random.Generator) -> np.ndarray:
    """Made-up words; the commonest are the shortest."""
    consonants, vowels = _ALPHABETS[language]
    syllables = [first + vowel + last for first in consonants for vowel in vowels for last in ["", *consonants[:5]]]
    counts = np.searchsorted([60, 8_000, 200_000], np.arange(_WORD_TYPES)) + 1
    choices = (len(syllables) * generator.random((_WORD_TYPES, 4)) ** 2).astype(int).tolist()
    return np.array(["".join(syllables[i] for i in row[:n]) for row, n in zip(choices, counts, strict=True)], object)


def generate(prefix: Path, pairs: int) -> int:
    """Zipf's law, and about 25 words a sentence with a long tail, as in WMT14. Gives the size in bytes.

    The sides share most of their words, so that the search for misaligned pairs has its real work to do.
    """
    size = 0
    for side, language in enumerate(_ALPHABETS):
        shared, generator = np.random.default_rng(0), np.random.default_rng(1 + side)
        words = _words(language, generator)
        with Path(f"{prefix}.{language}").open("wb") as file:
            for start in range(0, pairs, _BLOCK):
                lengths = shared.gamma(3.2, 7.6, min(_BLOCK, pairs - start)).astype(int) + 1
                common, own = shared.random(lengths.sum()), generator.random(lengths.sum())
                draws = np.where(generator.random(len(own)) < _FAITHFUL, common, own)
                text, ends = words[(_WORD_TYPES ** (draws**1.3)).astype(int)].tolist(), np.cumsum(lengths).tolist()
                lines = (" ".join(text[end - n : end]) + ".\n" for end, n in zip(ends, lengths.tolist(), strict=True))
                size += file.write("".join(lines).encode())
    return size


def first_update(prefix: Path, output: Path, cache: Path) -> dict[str, float]:
    """The base recipe and vocabulary. The update is kept small, since its own cost is not in question."""
    command = train_command(output, {"preset": "base", "batch_tokens": 200, "log_every": 1}, "--train", prefix)
    start, metrics = time.monotonic(), output / "metrics.jsonl"
    process = subprocess.Popen(command, env={**os.environ, "HF_ASSETS_CACHE": str(cache)})
    try:
        while not (metrics.exists() and metrics.stat().st_size):
            if process.poll() is not None:
                raise RuntimeError("Training failed; its error is above.")
            time.sleep(0.2)
        peak = int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
        return {"seconds": round(time.monotonic() - start, 1), "peak_gb": round(peak / 1e9, 2)}
    finally:
        process.kill()
        process.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, nargs="+", default=[450_000, 4_500_000])
    print(describe_machine())
    for pairs in parser.parse_args().pairs:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            size = generate(folder / "corpus", pairs)
            starts = {
                run: first_update(folder / "corpus", folder / run, folder / "cache") for run in ("first", "second")
            }
            print(json.dumps({"pairs": pairs, "text_gb": round(size / 1e9, 2), **starts}), flush=True)


if __name__ == "__main__":
    main()
