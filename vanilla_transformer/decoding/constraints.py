"""Makes the beam search write given phrases: dynamic beam allocation (Post and Vilar, 2018).

Hypotheses compete only with those that have written as many of the required tokens. Otherwise the ones that
put off a costly phrase would fill the beam.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..model.beam import Beam, Prefix, SearchSettings, require_finite

_WIDEST_BEAM = 16
_FREE_STEPS = 4  # the likeliest tokens that each hypothesis tries, besides those of the phrases
Tokens = tuple[int, ...]


class Phrase(NamedTuple):
    """Any one of `forms` must appear, or one of `opening_forms` at the very start."""

    forms: tuple[Tokens, ...]
    opening_forms: tuple[Tokens, ...] = ()

    @property
    def size(self) -> int:
        return max(map(len, self.forms + self.opening_forms))


class _Debt(NamedTuple):
    """A prefix's state: `waiting` holds the phrases not yet begun, and `owed` the rest of the one being written."""

    waiting: tuple[Phrase, ...]
    owed: Tokens = ()
    ends_phrase: bool = False

    @property
    def size(self) -> int:
        return len(self.owed) + sum(phrase.size for phrase in self.waiting)

    def steps(self, is_first: bool, free_tokens: list[int]) -> Iterator[tuple[int, "_Debt"]]:
        """Each token that may come next, and the debt after it."""
        if self.owed:
            yield self.owed[0], _Debt(self.waiting, self.owed[1:], len(self.owed) == 1)
            return
        for phrase in dict.fromkeys(self.waiting):
            index = self.waiting.index(phrase)
            for form in dict.fromkeys(phrase.forms + phrase.opening_forms * is_first):
                yield form[0], _Debt(self.waiting[:index] + self.waiting[index + 1 :], form[1:], len(form) == 1)
        yield from ((token, _Debt(self.waiting)) for token in free_tokens)


def beam_width(phrases: Sequence[Phrase], beam_size: int) -> int:
    return max(beam_size, min(_WIDEST_BEAM, 2 * (1 + sum(phrase.size for phrase in phrases))))


class ConstrainedBeam(Beam):
    """`continues_word` is True for the tokens that may not follow a phrase, since they would lengthen its last word.

    `unfree` is True for any that only a phrase may write. `settings.beam_size` is the room in the stepper, of which
    this beam takes `width`.
    """

    def __init__(
        self,
        phrases: Sequence[Phrase],
        width: int,
        continues_word: np.ndarray,
        bound: int,
        settings: SearchSettings,
        unfree: np.ndarray | None = None,
    ) -> None:
        super().__init__(bound, settings)
        self.unfree = unfree
        self.open, self.width, self.continues_word = [Prefix(0.0, state=_Debt(tuple(phrases)))], width, continues_word

    def propose(self, log_probs: np.ndarray) -> list[Prefix]:
        """`log_probs` is (prefixes, vocabulary), and is written over."""
        return list(self._extensions(log_probs[: len(self.open)]))

    def _extensions(self, scores: np.ndarray) -> Iterator[Prefix]:
        for parent, prefix in enumerate(self.open):
            if prefix.state.ends_phrase:
                scores[parent, self.continues_word] = -math.inf
        count = min(max(_FREE_STEPS, self.settings.n_best + 1), scores.shape[1])
        free = scores if self.unfree is None else np.where(self.unfree, -math.inf, scores)
        likeliest = free.argpartition(-count)[:, -count:].tolist()
        for parent, (so_far, tokens, _, debt) in enumerate(self.open):
            for token, debt_after in debt.steps(not tokens, likeliest[parent]):
                score = so_far + float(scores[parent, token])
                if score != -math.inf and not (self.ends(token) and debt_after.size):
                    require_finite(score)
                    yield Prefix(score, (*tokens, token), parent, debt_after)

    def select(self, candidates: list[Prefix]) -> list[Prefix]:
        """The best of each debt in turn. The lowest debt always has a place, so the search always ends."""
        banks = defaultdict(list)
        for candidate in sorted(candidates, key=lambda candidate: -candidate.log_probability):
            banks[candidate.state.size].append(candidate)
        lowest, *others = sorted(banks)
        rounds = itertools.zip_longest(*(banks[debt] for debt in (lowest, *reversed(others))))
        return list(itertools.islice(filter(None, itertools.chain.from_iterable(rounds)), self.width))
