"""From the corpora of one direction to a validation set and token ids. Each is worked out once and cached."""

import dataclasses
import functools
import json
from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from tqdm import tqdm

from vanilla_transformer.corpora.sources import Corpus
from vanilla_transformer.errors import UserError
from vanilla_transformer.hub.cache import cached_folder
from vanilla_transformer.io.pairs import Pair, Report, Selection

from ..settings.recipes import DataSettings, OptimisationSettings, Recipe
from . import overlap
from .batching import TokenPairs
from .clean import COUNTED_ONLY, OVER_LONG, Cleaner, PairSet, Rejects
from .domain import FEWEST_SENTENCES, DomainModel, unknown_share
from .lessons import Lessons
from .noise import verdicts
from .sampling import sample
from .threads import batched, mapped_ahead
from .token_files import Rows, read_tokens, write_tokens
from .tokenizer import SAMPLE_PAIRS, PairEncoder

# Raise this when reading, cleaning or tokenising gives other results.
_CACHE_VERSION = 4
_HELD_OUT_SHARE = 0.05
_BATCH_PAIRS = 10_000
# Lessons are made from so many pairs. There are far more than one epoch draws, so that none is learnt by heart.
_LESSON_SOURCES, _MOST_LESSONS = 20_000, 100_000
MAX_SENTENCE_TOKENS = 8192
REJECTED = "rejected.jsonl"
Encoded = tuple[Pair, list[int], list[int]]


class Profile(NamedTuple):
    """`characters` are on both sides of the clean pairs; of a large corpus, they are estimated from a sample."""

    characters: int
    unknown_share: float


@dataclasses.dataclass(eq=False)
class Preparation:
    """Without `valid`, pairs are held out: those that `mirror`, the opposite direction, holds out, if there is one."""

    corpora: Sequence[Corpus]
    weights: Sequence[float]
    valid: Corpus | None
    selection: Selection
    recipe: Recipe
    quiet: bool = False
    mirror: "Preparation | None" = None
    is_back_translated: bool = False
    is_synthetic: bool = False  # a model has written one side, so it has no noise of the usual kinds

    def __post_init__(self) -> None:
        self.valid_report, self._clean_pairs = Report(), 0
        self.token_folder: Path | None = None  # in the cache, once `tokens` has been called
        # With a given validation set, runs with different seeds share the cache.
        self.seed = 0 if self.valid else self.recipe.optimisation.seed

    @functools.cached_property
    def validation(self) -> list[Pair]:
        if self.valid is not None:
            cleaner = Cleaner(DataSettings(drop_duplicates=False, max_length=0, max_length_ratio=0))
            pairs = list(cleaner.clean(self.valid.pairs(self.valid_report), self.valid_report))
            if not pairs:
                raise UserError(f"{self.valid.name} has no pair with text on both sides.")
            return pairs
        if self.mirror is not None:
            return [Pair(target, source) for source, target in self.mirror.validation]
        folder = self._cached("validation", [], self._write_held_out)
        return [Pair(*pair) for pair in json.loads((folder / "pairs.json").read_bytes())]

    def profile(self) -> Profile:
        def write(folder: Path) -> None:
            mean = sum(len(text) for pair in self._sample for text in pair) / len(self._sample)
            unknown = unknown_share(self.training_sample()[:_LESSON_SOURCES], self.validation)
            (folder / "profile.json").write_text(json.dumps([max(1, round(mean * self._clean_pairs)), unknown]))

        return Profile(*json.loads((self._cached("profile", [], write) / "profile.json").read_bytes()))

    def training_sample(self) -> list[Pair]:
        held_out = self._held_out()
        return [pair for pair in self._sample if pair not in held_out]

    def _held_out(self) -> PairSet:
        return PairSet(() if self.valid else self.validation, self.recipe.data.drop_noise)

    def tokens(
        self, encoder: PairEncoder, tags: list[int], mark: list[int], settings: OptimisationSettings
    ) -> tuple[TokenPairs, list[list[str]]]:
        """Each source starts with the `tags`, and with any `mark` if its target is unlike the validation set.

        The lines say for each corpus what became of it.
        """
        fractions = (0.0, 0.0) if self.is_back_translated else (settings.lesson_fraction, settings.borrowing_fraction)
        mark, fraction = mark * settings.mark_unlike_pairs, sum(fractions)
        write = functools.partial(self._write_tokens, encoder, tags, mark, fractions)
        folder = self._cached("tokens", [encoder.fingerprint, self.validation, tags, mark, fractions], write)
        self.token_folder = folder
        summary = json.loads((folder / "summary.json").read_bytes())
        parts = list(zip(summary["kept"], self.weights, strict=True))
        if lessons := summary["lessons"]:
            parts.append((lessons, fraction * sum(count * weight for count, weight in parts) / lessons))
        return TokenPairs(*read_tokens(folder / "tokens.arrow"), parts, lessons), summary["reports"]

    def cache_key(self) -> list[object]:
        return [
            [_CACHE_VERSION, verdicts.VERSION, self.is_synthetic],
            [(corpus.digest, corpus.kind) for corpus in self.corpora],
            (self.valid.digest, self.valid.kind) if self.valid else self.seed,
            dataclasses.astuple(self.selection),
            dataclasses.astuple(self.recipe.data),
        ]

    def _cached(self, kind: str, inputs: list[object], write: Callable[[Path], None]) -> Path:
        return cached_folder("corpora", kind, self.cache_key() + inputs, write)

    def cleaned(
        self, corpus: Corpus, cleaner: Cleaner, report: Report, task: str, rejects: Rejects = COUNTED_ONLY
    ) -> Iterator[Pair]:
        is_judged = self.recipe.data.drop_noise and not self.is_synthetic
        noise = verdicts.reasons_to_drop(corpus, self.selection, report, self.quiet) if is_judged else ()
        pairs = tqdm(corpus.pairs(report), f"{task} {corpus.name}", unit=" pairs", delay=3, disable=self.quiet or None)
        return cleaner.clean(pairs, report, noise, rejects)

    @functools.cached_property
    def _sample(self) -> list[Pair]:
        def pairs() -> Iterator[Pair]:
            self._clean_pairs = 0
            cleaner = Cleaner(self.recipe.data, self.validation if self.valid else ())
            for corpus in self.corpora:
                yield from self.cleaned(corpus, cleaner, report := Report(), "Reading")
                _require_pairs(corpus, report)
                self._clean_pairs += report.kept

        return sample(pairs(), SAMPLE_PAIRS, self.seed)

    def _write_held_out(self, folder: Path) -> None:
        distinct = [pair for pair in dict.fromkeys(self._sample) if all(pair)]
        if len(distinct) < 2:
            raise UserError("The corpus has too few pairs to split off a validation set; give one with --valid.")
        count = max(1, min(self.recipe.data.validation_pairs, int(len(distinct) * _HELD_OUT_SHARE)))
        (folder / "pairs.json").write_text(json.dumps(distinct[:count]))

    def _unlikeness(self, is_wanted: bool) -> Callable[[str], bool]:
        sides = (self.training_sample(), self.validation) if is_wanted and self.valid else ([],)
        if min(map(len, sides)) < FEWEST_SENTENCES:
            return lambda _: False
        return DomainModel(*([pair.target for pair in side] for side in sides)).is_unlike

    def _write_tokens(
        self, encoder: PairEncoder, tags: list[int], mark: list[int], fractions: tuple[float, float], folder: Path
    ) -> None:
        held_out, is_unlike = self._held_out(), self._unlikeness(bool(mark))
        examples = (
            [pair for pair in self.training_sample()[:_LESSON_SOURCES] if not is_unlike(pair.target)]
            if any(fractions)
            else []
        )
        vars(self).pop("_sample", None)  # its memory is needed now
        reports, marked = [Report() for _ in self.corpora], Counter[int]()
        lessons, checksums = list[Rows](), array("I")

        def encoded(pairs: list[Pair]) -> list[Encoded]:
            return list(zip(pairs, *encoder.encode(pairs), strict=True))

        def batches(rejected: IO[bytes]) -> Iterator[list[Rows]]:
            cleaner, longest = Cleaner(self.recipe.data, self.validation if self.valid else ()), 0
            for place, (corpus, report) in enumerate(zip(self.corpora, reports, strict=True)):
                rejects = Rejects(rejected, self.selection.languages, place)  # its name is no part of the cache's key
                pairs = _without(held_out, self.cleaned(corpus, cleaner, report, "Tokenising", rejects), report)
                for batch in mapped_ahead(encoded, batched(pairs, _BATCH_PAIRS), threads=1):
                    rows: list[Rows] = []
                    for pair, source, target in self._short_enough(batch, corpus, report, rejects):
                        checksums.append(overlap.checksum(pair.source))
                        marked[place] += (is_marked := is_unlike(pair.target))
                        rows.append((mark * is_marked + source, target))
                    yield rows
                    longest = max([longest, *(len(side) for row in rows for side in row)])
                _require_pairs(corpus, report)
                if marked[place]:
                    report.note(
                        f"marked, since their targets are written unlike the validation set's: {marked[place]:,}"
                    )
            if examples:
                count = min(_MOST_LESSONS, round(max(1, 10 * sum(fractions)) * sum(report.kept for report in reports)))
                made = list(
                    Lessons(examples, self.selection.languages, self.seed).draw(count, fractions[1] / sum(fractions))
                )
                lessons.extend(row for row in zip(*encoder.encode(made), strict=True) if max(map(len, row)) <= longest)
                yield lessons

        with (folder / REJECTED).open("wb") as rejected:
            sides = (
                ([[*tags, *source] for source, _ in rows], [target for _, target in rows])
                for rows in batches(rejected)
                if rows
            )
            write_tokens(folder / "tokens.arrow", sides, len(encoder.tokenizer))
        np.save(folder / overlap.FILE, np.array(checksums, np.uint32))
        summary = {"kept": [report.kept for report in reports], "reports": [report.lines() for report in reports]}
        (folder / "summary.json").write_text(json.dumps({**summary, "lessons": len(lessons)}))

    def _short_enough(
        self, batch: list[Encoded], corpus: Corpus, report: Report, rejects: Rejects
    ) -> Iterator[Encoded]:
        for pair, source, target in batch:
            length = max(len(source), len(target))
            if 0 < self.recipe.data.max_length < length:
                rejects.add(pair, OVER_LONG, report)
            elif length > MAX_SENTENCE_TOKENS:
                raise UserError(
                    f"{corpus.name}: the pair that starts {pair.source[:40]!r} has {length:,} tokens, and the limit "
                    f"is {MAX_SENTENCE_TOKENS:,}; split it, or drop such pairs with --max-length."
                )
            else:
                yield pair, source, target


def _without(held_out: PairSet, pairs: Iterator[Pair], report: Report) -> Iterator[Pair]:
    for pair in pairs:
        if pair in held_out:
            report.dropped["set aside for validation"] += 1
        else:
            yield pair


def _require_pairs(corpus: Corpus, report: Report) -> None:
    if not report.kept:
        reasons = "; ".join(report.remarks())
        raise UserError(f"{corpus.name}: no pair is left to train on ({reasons}). --no-clean turns cleaning off.")
