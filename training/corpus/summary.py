"""Describes a corpus, so that a swapped or shifted one is seen before hours go into it."""

from array import array
from collections.abc import Iterator

import numpy as np

from vanilla_transformer.corpora.sources import Corpus
from vanilla_transformer.io.pairs import Pair, Report, Selection

from .clean import Cleaner, Rejects
from .noise.verdicts import reasons_to_drop
from .sampling import sample

_BLOCK_PAIRS = 200
# In translations, long sentences go with long ones: real corpora give 0.7 to 0.95, shifted ones about 0.
_MIN_CORRELATION = 0.3


def summarise(corpus: Corpus, selection: Selection, cleaner: Cleaner, rejects: Rejects) -> list[str]:
    report = Report()
    noise = reasons_to_drop(corpus, selection, report) if cleaner.cleaning.drop_noise else ()
    characters = (array("I"), array("I"))
    words = (array("I"), array("I"))

    def measured() -> Iterator[Pair]:
        for pair in corpus.pairs(report):
            for side, text in enumerate(pair):
                characters[side].append(len(text))
                words[side].append(len(text.split()))
            yield pair

    samples = sample(
        ((report.read, pair) for pair in cleaner.clean(measured(), report, noise, rejects)), size=5, seed=0
    )
    first, *details = report.lines()
    lines = [f"{corpus.name}: {first}", *details, "", "Words per sentence, before cleaning"]
    width = max(map(len, selection.languages))
    for language, counts in zip(selection.languages, words, strict=True):
        median, high = np.percentile(counts, [50, 99])
        spread = f"median {median:.0f}, mean {np.mean(counts):.1f}, 99th percentile {high:.0f}, longest {max(counts)}"
        lines.append(f"  {language:{width}}  {spread}")
    lines += ["", "Sample pairs"]
    for number, pair in sorted(samples):
        for label, language, text in zip((f"{number:,}", ""), selection.languages, pair, strict=True):
            printable = "".join(character if character.isprintable() else " " for character in text)
            lines.append(f"  {label:>9}  {language:{width}}  {printable[:160]}{'…' * (len(text) > 160)}")
    if (start := _shifted_from(*(np.asarray(side, dtype=np.float32) for side in characters))) is not None:
        lines += ["", f"Warning: from about pair {start + 1:,}, the two sides' lengths are unrelated. Is one shifted?"]
    return lines


def _shifted_from(source: np.ndarray, target: np.ndarray) -> int | None:
    """The start of the first stretch in which lengths fit a neighbouring line clearly better than their own."""
    for start in range(0, len(source) - 20, _BLOCK_PAIRS):
        first, second = source[start : start + _BLOCK_PAIRS], target[start : start + _BLOCK_PAIRS]
        if _correlation(first, second) < _MIN_CORRELATION and any(
            _correlation(first, np.roll(second, shift)) > 2 * _MIN_CORRELATION for shift in range(-5, 6)
        ):
            return start
    return None


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    spread = float(first.std() * second.std())
    return float(((first - first.mean()) * (second - second.mean())).mean()) / spread if spread else 1.0
