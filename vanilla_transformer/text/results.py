"""What `Translator` gives back, and how the translations of segments join into those of a text."""

import heapq
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..decoding.result import SearchResult
from .prepare.segments import Plan, Segment
from .restore.alignment import word_links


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
    """What became of one text. The best translation comes first."""

    translations: list[Translation]
    warnings: list[str] = field(default_factory=list)


class Rendering(NamedTuple):
    """One translation of one segment. Each link is a position in the segment and one in `text`."""

    text: str
    result: SearchResult
    links: Sequence[tuple[int, int]] = ()
    confidences: Sequence[TokenConfidence] = ()


def best_combinations(options: Sequence[Sequence[Rendering]], count: int) -> list[list[Rendering]]:
    """The `count` best ways to take one rendering of each segment."""
    best: list[tuple[float, tuple]] = [(0.0, ())]  # each with a linked list of its renderings
    for own in options:
        extended = ((score + one.result.score, (one, taken)) for (score, taken), one in itertools.product(best, own))
        best = heapq.nlargest(count, extended, key=lambda combination: combination[0])
    combinations = []
    for _, taken in best:
        renderings = []
        while taken:
            one, taken = taken
            renderings.append(one)
        combinations.append(renderings[::-1])
    return combinations


def join(
    source: str, plan: Plan, renderings: Sequence[Rendering], spaced: bool, confidences: bool, alignment: bool
) -> Translation:
    """`spaced` says whether the target language needs a space between two sentences."""
    parts, links, length = [], [], 0
    remaining, follows_segment = iter(renderings), False
    for start, piece in plan.pieces:
        if isinstance(piece, Segment):
            rendering, gap = next(remaining), " " * (follows_segment and spaced)
            text, own_links = gap + rendering.text, [(i, len(gap) + j) for i, j in rendering.links]
        else:
            kept = alignment and source.startswith(piece, start)
            text, own_links = piece, [(i, i) for i, c in enumerate(piece if kept else "") if not c.isspace()]
        links += [(start + i, length + j) for i, j in own_links]
        parts.append(text)
        length, follows_segment = length + len(text), isinstance(piece, Segment)
    text = "".join(parts)
    return Translation(
        text,
        sum((one.result.score for one in renderings), 0.0),
        sum((one.result.log_probability for one in renderings), 0.0),
        [token for one in renderings for token in one.confidences] if confidences else None,
        word_links(source, text, links) if alignment else None,
    )
