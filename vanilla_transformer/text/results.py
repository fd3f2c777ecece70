"""What `Translator` gives back, and how the translations of sentences join into that of a whole unit."""

import bisect
import heapq
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import regex

from ..io.languages import spaces_words
from ..memory.match import Match
from .inline import Piece, Unit
from .notices import Notice
from .numbers.writing import with_own_digits
from .segment import Kept, Passage, Sentence

WORD_START = regex.compile(r"(?<![^\s\x1c-\x1f])[^\s\x1c-\x1f]")  # as `str.split` finds them
_ENDS_WORD = regex.compile(r"(?<=\S)[.,;:!?](?!\w)")  # the link of a stop says nothing about the word before it


class TokenConfidence(NamedTuple):
    """One of the model's tokens, and the probability that it gave to it."""

    token: str
    confidence: float


@dataclass
class Translation:
    """`score` is the length-normalised log-probability that the search ranks by. Both are summed over sentences.

    `confidences` and `alignment` are there if they were asked for. The latter pairs the index of a source word
    with that of a word of `text`, both as `str.split` counts them.
    """

    text: str
    score: float
    log_probability: float = 0.0
    confidences: list[TokenConfidence] | None = None
    alignment: list[tuple[int, int]] | None = None


@dataclass
class Result:
    """What became of one text. The best translation comes first. `matches` are those of a memory that served."""

    translations: list[Translation]
    warnings: list[str] = field(default_factory=list)
    matches: list[Match] = field(default_factory=list)


class Wanted(NamedTuple):
    """What a caller wants beside the best translation."""

    n_best: int = 1
    confidences: bool = False
    alignment: bool = False


class Rendering(NamedTuple):
    """One translation of a sentence or of a unit. A link is a place in the source's string, and one in its own."""

    unit: Unit
    score: float = 0.0
    log_probability: float = 0.0
    links: Sequence[tuple[int, int]] = ()
    confidences: Sequence[TokenConfidence] = ()


class Outcome(NamedTuple):
    """What became of a sentence or of a whole unit. The best rendering comes first, and the notices are about it."""

    renderings: list[Rendering]
    notices: list[Notice]
    matches: Sequence[Match] = ()


def as_result(source: str, outcome: Outcome, wanted: Wanted) -> Result:
    translations = [as_translation(source, rendering, wanted) for rendering in outcome.renderings]
    return Result(translations, list(map(str, outcome.notices)), list(outcome.matches))


def as_translation(source: str, rendering: Rendering, wanted: Wanted) -> Translation:
    text = str(rendering.unit)
    translation = Translation(text, rendering.score, rendering.log_probability)
    if wanted.confidences:
        translation.confidences = list(rendering.confidences)
    if wanted.alignment:
        starts = [[word.start() for word in WORD_START.finditer(side)] for side in (source, text)]
        links = [(i, j) for i, j in rendering.links if not _ENDS_WORD.match(source, i)]
        words = {(bisect.bisect(starts[0], i) - 1, bisect.bisect(starts[1], j) - 1) for i, j in links}
        translation.alignment = sorted(link for link in words if min(link) >= 0)
    return translation


def best_combinations(options: Sequence[Sequence[Rendering]], count: int) -> list[list[Rendering]]:
    """The `count` best ways to take one rendering of each sentence."""
    best: list[tuple[float, tuple]] = [(0.0, ())]  # each with a linked list of its renderings
    for own in options:
        extended = ((score + one.score, (one, taken)) for (score, taken), one in itertools.product(best, own))
        best = heapq.nlargest(count, extended, key=lambda combination: combination[0])
    combinations = []
    for _, taken in best:
        renderings = []
        while taken:
            one, taken = taken
            renderings.append(one)
        combinations.append(renderings[::-1])
    return combinations


def joined(passage: Passage, outcomes: Sequence[Outcome], language: str | None, wanted: Wanted) -> Outcome:
    """There is an outcome for each of its sentences."""
    notices = [*passage.notices, *(notice for outcome in outcomes for notice in outcome.notices)]
    if len(passage.parts) == len(outcomes) == 1:
        return Outcome(outcomes[0].renderings[: wanted.n_best], notices, outcomes[0].matches)
    parts = list(by_part(passage, outcomes, language))
    combinations = best_combinations([outcome.renderings for _, outcome in parts], wanted.n_best)
    sources = [source for source, _ in parts]
    renderings = [_joined(sources, own, wanted.alignment) for own in combinations]
    matches = [match for _, outcome in parts for match in outcome.matches]
    return Outcome(renderings, list(dict.fromkeys(notices)), matches)


def _joined(sources: Sequence[Unit], renderings: Sequence[Rendering], links: bool) -> Rendering:
    pieces, found, read, written = list[Piece](), list[tuple[int, int]](), 0, 0
    for source, rendering in zip(sources, renderings, strict=True):
        pieces += rendering.unit
        if links:
            found += [(read + i, written + j) for i, j in rendering.links]
            read, written = read + len(str(source)), written + len(str(rendering.unit))
    score, log_probability = sum(one.score for one in renderings), sum(one.log_probability for one in renderings)
    confidences = [token for one in renderings for token in one.confidences]
    return Rendering(Unit.of(pieces), float(score), float(log_probability), found, confidences)


def by_part(passage: Passage, outcomes: Sequence[Outcome], language: str | None) -> Iterator[tuple[Unit, Outcome]]:
    """Gives each part's source with what became of it, and any space that two sentences need between them."""
    remaining = iter(outcomes)
    for previous, part in itertools.pairwise([None, *passage.parts]):
        if isinstance(part, Kept):
            target = Unit(with_own_digits(part.target.text, language), part.target.spans)
            words = WORD_START.finditer(str(target)) if part.source is part.target else ()
            rendering = Rendering(target, links=[(word.start(), word.start()) for word in words])
            yield part.source, Outcome([rendering], [], [part.match] if part.match else [])
        elif part is not None:
            if isinstance(previous, Sentence) and spaces_words(language):
                yield Unit(), Outcome([Rendering(Unit(" "))], [])
            yield part.unit, next(remaining)
