"""The rules of greedy and beam search (section 6.1) for one sentence. They need no torch."""

import math
from dataclasses import dataclass
from typing import NamedTuple

MAX_LENGTH_PENALTY = 50  # far beyond it, the penalty overflows


def length_penalty(length: int, alpha: float) -> float:
    """Wu et al. (2016), as the paper uses it. The length counts the end token."""
    return ((5 + length) / 6) ** alpha


@dataclass(frozen=True)
class SearchSettings:
    """`alpha` is the exponent of the length penalty; `min_tokens` must come before the end token.

    With `renormalize`, the probability of forbidden tokens goes to the others. With `force_end`, the
    last token within the bound is the end token. A prefix is dropped once its log-probability is
    `margin` below the step's best, or below what the best translation's score comes to at its length,
    unless `n_best` needs it.
    """

    start_token: int
    end_token: int
    beam_size: int = 1
    alpha: float = 0.0
    n_best: int = 1
    min_tokens: int = 0
    banned_tokens: tuple[int, ...] = ()
    renormalize: bool = False
    force_end: bool = False
    margin: float = math.inf

    def __post_init__(self) -> None:
        if not abs(self.alpha) <= MAX_LENGTH_PENALTY:
            raise ValueError(f"length_penalty must be within ±{MAX_LENGTH_PENALTY}, but is {self.alpha}.")
        if not 1 <= self.n_best <= self.beam_size:
            raise ValueError(f"Cannot return {self.n_best} translations from a beam of size {self.beam_size}.")


@dataclass(frozen=True)
class Hypothesis:
    """`tokens` lacks the start token, and has no end token if the length bound stopped it."""

    tokens: list[int]
    log_probability: float
    score: float


class Prefix(NamedTuple):
    """A hypothesis in the making. It extends number `parent` of its beam."""

    log_probability: float
    tokens: tuple[int, ...] = ()
    parent: int = 0


class Beam:
    """The search for one sentence, in at most `bound` tokens. A subclass that samples adds a `propose`."""

    def __init__(self, bound: int, settings: SearchSettings) -> None:
        self.bound, self.settings = bound, settings
        self.open, self.length = [Prefix(0.0)], 0
        self.finished: list[Hypothesis] = []

    def extensions(self, scores: list[float], places: list[int], vocab: int) -> list[Prefix]:
        """From one sentence's row of `best_candidates`."""
        require_finite(scores[0])
        candidates, room = [], self.settings.beam_size
        for rank, (score, place) in enumerate(zip(scores, places, strict=True)):
            parent, token = divmod(place, vocab)
            if not room or score == -math.inf or parent >= len(self.open):  # a dropped prefix, and all below it, lose
                break
            goes_on = not self.ends(token)
            if goes_on or rank < self.settings.beam_size:
                candidates.append(Prefix(score, (*self.open[parent].tokens, token), parent))
            room -= goes_on
        return candidates

    def ends(self, token: int) -> bool:
        return token == self.settings.end_token or self.length + 1 == self.bound

    def advance(self, candidates: list[Prefix]) -> None:
        """Sets aside the candidates that end the sentence, and goes on with those that can still win."""
        settings, length, going_on = self.settings, self.length + 1, []
        if settings.n_best == 1:
            candidates = [
                one for one in candidates if one.log_probability >= candidates[0].log_probability - settings.margin
            ]
        for prefix in candidates:
            if not self.ends(prefix.tokens[-1]):
                going_on.append(prefix)
            elif all(tuple(earlier.tokens) != prefix.tokens for earlier in self.finished):
                score = prefix.log_probability / length_penalty(length, settings.alpha)
                self.finished.append(Hypothesis(list(prefix.tokens), prefix.log_probability, score))
                self.finished.sort(key=lambda hypothesis: -hypothesis.score)
                del self.finished[settings.n_best :]
        if len(self.finished) == settings.n_best:
            # A log-probability only falls, so its best case is the kindest length penalty still in reach.
            kindest = length_penalty(self.bound if settings.alpha > 0 else length + 1, settings.alpha)
            to_beat = math.inf if settings.beam_size == 1 else self.finished[-1].score  # greedy search ends at once
            going_on = [prefix for prefix in going_on if prefix.log_probability / kindest > to_beat]
        if going_on:
            level = [one.score * length_penalty(length, settings.alpha) for one in self.finished[:1]]
            floor = max([candidates[0].log_probability, *level]) - settings.margin
            needed = settings.n_best - len(self.finished)
            going_on = [one for rank, one in enumerate(going_on) if rank < needed or one.log_probability >= floor]
        self.open, self.length = going_on, length


def require_finite(score: float) -> None:
    if not math.isfinite(score):
        raise FloatingPointError(
            "The model's scores are not finite. Its weights are damaged, or they overflow in half "
            "precision; try loading it with dtype=torch.float32."
        )
