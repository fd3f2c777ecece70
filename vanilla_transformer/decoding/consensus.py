"""Minimum Bayes risk (Eikema and Aziz, 2020): draws translations, and keeps those that agree most with the others.

A weak model's likeliest translation is short and repetitive. What its samples share is more often right.
"""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from ..model.beam import Beam, Hypothesis, Prefix, SearchSettings, require_finite

_LEAST_PROBABILITY = 0.02  # label smoothing spreads some over all tokens
_LONGEST_GRAM, _RECALL_WEIGHT = 6, 4  # as in chrF


class Samples(Beam):
    """Draws `settings.beam_size` translations. Its source seeds it, so a result depends on nothing else."""

    def __init__(self, source: Sequence[int], bound: int, settings: SearchSettings) -> None:
        super().__init__(bound, settings)
        self._random = np.random.default_rng(list(source))

    def propose(self, log_probs: np.ndarray) -> list[Prefix]:
        """`log_probs` is (prefixes, vocabulary)."""
        log_probs = log_probs[: len(self.open)]
        highest = log_probs.max(1, keepdims=True)
        require_finite(float(highest.sum()))
        rows, tokens = np.nonzero(log_probs >= np.minimum(highest, math.log(_LEAST_PROBABILITY)))
        scores = log_probs[rows, tokens].astype(float)
        parents = np.arange(len(self.open)) if self.length else np.zeros(self.settings.beam_size, int)
        # All rows' candidates lie on one line, and each draw falls into its parent's stretch.
        line = np.append(0, np.exp(scores).cumsum())
        first, end = np.searchsorted(rows, parents), np.searchsorted(rows, parents + 1)
        points = line[first] + self._random.random(len(parents)) * (line[end] - line[first])
        drawn = np.clip(np.searchsorted(line, points) - 1, first, end - 1)
        return [
            Prefix(self.open[parent].log_probability + score, (*self.open[parent].tokens, token), parent)
            for parent, token, score in zip(
                parents.tolist(), tokens[drawn].tolist(), scores[drawn].tolist(), strict=True
            )
        ]

    def advance(self, candidates: list[Prefix]) -> None:
        ended = (prefix for prefix in candidates if self.ends(prefix.tokens[-1]))
        self.finished += [Hypothesis(list(prefix.tokens), prefix.log_probability, 0.0) for prefix in ended]
        self.open = [prefix for prefix in candidates if not self.ends(prefix.tokens[-1])]
        self.length += 1


def _grams(text: str) -> Counter[str]:
    text = "".join(text.split())
    return Counter(text[i : i + n] for n in range(1, _LONGEST_GRAM + 1) for i in range(len(text) - n + 1))


def agreements(texts: Sequence[str]) -> list[float]:
    """The log of each one's F-score against the mean of the others (Vamvas and Sennrich, 2024)."""
    grams, total, others = list(map(_grams, texts)), Counter[str](), max(1, len(texts) - 1)
    for own in grams:
        total.update(own)
    wanted = _RECALL_WEIGHT * total.total() / len(texts)
    shared = [sum(min(count, (total[gram] - count) / others) for gram, count in own.items()) for own in grams]
    scores = (
        (1 + _RECALL_WEIGHT) * found / (wanted + own.total() or 1) for found, own in zip(shared, grams, strict=True)
    )
    return [math.log(max(score, 1e-9)) for score in scores]
