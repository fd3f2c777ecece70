"""What the checks of numbers, names and omissions do, and cost: python -m benchmarks.facts CORPUS [MODEL]

omissions.tsv is model-labelled. It says for some lines of a corpus whether the bundled model's translation leaves out a
clause or a content word, and has the checksum of the translation that was judged.
"""

import argparse
import csv
import re
import statistics
import time
import zlib
from pathlib import Path
from unittest import mock

from sacrebleu import BLEU

from vanilla_transformer import Translator, bundled_model_path
from vanilla_transformer.text import translating
from vanilla_transformer.text.facts.number_faults import faults
from vanilla_transformer.text.results import Result

from .quality import translated

ROUNDS = 3
WITHOUT_CHECKS = {
    "with_numbers_kept": lambda _, choices, *__: choices,
    "with_names_whole": lambda _, choice, *__: choice,
    "left_out": lambda _, shown: [""] * len(shown),
}


def timed(translator: Translator, sources: list[str], has_checks: bool) -> tuple[float, list[Result]]:
    with mock.patch.dict(vars(translating), {} if has_checks else WITHOUT_CHECKS):
        start = time.perf_counter()
        results = translator.translate_with_details(sources)
        return time.perf_counter() - start, results


def has_all_digits(source: str, translation: str) -> bool:
    """Stricter than our own check, and no part of it: a number in words counts as lost."""
    return all(digits in re.sub(r"\D", "", translation) for digits in re.findall(r"\d+", source))


def omissions(corpus: str, results: list[Result]) -> None:
    with Path(__file__).with_name("omissions.tsv").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if Path(corpus).match(row["corpus"])]
    found = [
        (
            row["leaves_out"] == "1",
            any("leave out" in warning or "far shorter" in warning for warning in result.warnings),
        )
        for row in rows
        if f"{zlib.crc32((result := results[int(row['line']) - 1]).translations[0].text.encode()):08x}"
        == row["checksum"]
    ]
    if found:
        true, warned = map(sum, zip(*found, strict=True))
        print(f"Of {len(found)} labelled translations, {true} leave something out and {warned} get a warning; ", end="")
        print(f"{found.count((True, True))} are both.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("model", nargs="?", default=bundled_model_path())
    arguments = parser.parse_args()
    translator = Translator.from_pretrained(arguments.model)
    _, references, sources = translated(translator, arguments.corpus)
    rounds = [[timed(translator, sources, has_checks) for has_checks in (False, True)] for _ in range(ROUNDS)]
    for name, runs in zip(("Without the checks", "With them"), zip(*rounds, strict=True), strict=True):
        texts = [result.translations[0].text for result in runs[0][1]]
        pairs = [pair for pair in zip(sources, texts, strict=True) if re.search(r"\d", pair[0])]
        whole = sum(not faults(" ".join(source.split()), text, translator._direction())[0] for source, text in pairs)
        print(
            f"{name}: {statistics.median(seconds for seconds, _ in runs):.2f} s, "
            f"{BLEU().corpus_score(texts, [references]).score:.2f} BLEU; of {len(pairs)} sentences with digits, "
            f"{whole} keep every number and {sum(has_all_digits(*pair) for pair in pairs)} every digit"
        )
    omissions(arguments.corpus, rounds[0][1][1])


if __name__ == "__main__":
    main()
