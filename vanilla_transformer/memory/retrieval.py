"""Chooses a few pairs that, between them, have as much as possible of a sentence."""

from collections.abc import Sequence

import numpy as np

from ..io.pairs import Pair
from .index import Index, postings_of

_MOST_POSTINGS = 400  # of a term, the newest. So the time for a sentence hardly grows with the memory
_CANDIDATES, _MOST_PAIRS = 40, 8
_MOST_WORDS, _SPARE_WORDS = 4, 20  # of all chosen sources, for each word of the sentence, and besides
_LEAST_GAIN = 0.05  # the share of the sentence that a pair must add
_COVERED = 0.5  # what a term still counts once a chosen pair has it


def similar_pairs(indexes: Sequence[Index], words: Sequence[str]) -> tuple[list[Pair], float]:
    """Also gives the share of the sentence that they have between them. Rare words and pairs of words count most."""
    terms = postings_of([words])
    ranges = [index.ranges(terms) for index in indexes]
    counts = sum(ends - starts for starts, ends in ranges)
    if not np.any(counts):
        return [], 0.0
    weights = np.log1p(sum(len(index.sizes) for index in indexes) / np.maximum(counts, 1))
    weights /= weights.sum()
    found = [(index, _candidates(index, *own, weights, len(words))) for index, own in zip(indexes, ranges, strict=True)]
    places = [(index, row) for index, rows in found for row in rows.tolist()]
    has = np.concatenate([index.has(rows, terms) for index, rows in found])
    sizes = np.concatenate([index.sizes[rows] for index, rows in found])

    chosen, room, is_open = list[int](), _MOST_WORDS * len(words) + _SPARE_WORDS, np.ones(len(places), bool)
    wanted = weights.copy()
    while len(chosen) < _MOST_PAIRS:
        gains = has @ wanted * (is_open & (sizes <= room))
        best = int(np.argmax(gains * _brevity(sizes, len(words))))
        if gains[best] < _LEAST_GAIN:
            break
        chosen.append(best)
        wanted[has[best]] *= _COVERED
        room, is_open[best] = room - sizes[best], False
    return [index.pair(row) for index, row in map(places.__getitem__, chosen)], float(has[chosen].any(0) @ weights)


def _brevity(sizes: np.ndarray, wanted: int) -> np.ndarray:
    return (sizes + float(wanted)) ** -0.75


def _candidates(index: Index, starts: np.ndarray, ends: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
    counts = np.minimum(ends - starts, _MOST_POSTINGS)
    places = np.arange(counts.sum()) + np.repeat(ends - np.cumsum(counts), counts)
    rows, inverse = np.unique(index.postings[places].astype(np.uint32), return_inverse=True)
    scores = np.bincount(inverse, np.repeat(weights, counts)) * _brevity(index.sizes[rows], size)
    return rows[np.argsort(-scores, kind="stable")[:_CANDIDATES]]
