"""Greedy and beam search (section 6.1). It sees only scores: neither text nor a kind of model."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

_BLOCK = 64


class Stepper(Protocol):
    """A decoder's state for a batch of sentences."""

    def step(self, tokens: Tensor, parents: Tensor) -> Tensor:
        """Extend beam `parents[s, b]` of each sentence by `tokens[s, b]`; give logits, (sentences, beams, vocab).

        The first call has one beam for each sentence. The search may write over the logits.
        """

    def keep(self, sentences: list[int]) -> None:
        """Go on with these sentences only, in this order. None may move to a later place."""


def length_penalty(length: int, alpha: float) -> float:
    """Wu et al. (2016), as the paper uses it. The length counts the end token."""
    return ((5 + length) / 6) ** alpha


@dataclass(frozen=True)
class SearchSettings:
    """`alpha` is the exponent of the length penalty; `min_tokens` must come before the end token.

    With `renormalize`, the probability of forbidden tokens goes to the others. With `force_end`, the
    last token within the bound is the end token.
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

    def __post_init__(self) -> None:
        if not 1 <= self.n_best <= self.beam_size:
            raise ValueError(f"Cannot return {self.n_best} translations from a beam of size {self.beam_size}.")


@dataclass(frozen=True)
class Hypothesis:
    """`tokens` lacks the start token, and has no end token if the length bound stopped it."""

    tokens: list[int]
    log_probability: float
    score: float


def best_candidates(log_probs: Tensor, beam_scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`(log_probs + beam_scores[..., None]).flatten(1).topk(count)`, without ranking every token.

    The best `count` tokens lie in the `count` blocks with the highest maxima, and finding maxima is cheap.
    """
    _, beams, vocab = log_probs.shape
    if vocab < 4 * count * _BLOCK:
        return (log_probs + beam_scores[:, :, None]).flatten(1).topk(min(count, beams * vocab))
    whole = vocab - vocab % _BLOCK
    maxima = log_probs[:, :, :whole].unflatten(2, (-1, _BLOCK)).amax(3)
    if whole < vocab:
        maxima = torch.cat([maxima, log_probs[:, :, whole:].amax(2, keepdim=True)], dim=2)
    blocks = (maxima + beam_scores[:, :, None]).flatten(1).topk(count, sorted=False).indices
    beam = blocks // maxima.shape[2]  # (sentences, count)
    tokens = (blocks % maxima.shape[2] * _BLOCK)[:, :, None] + torch.arange(_BLOCK, device=blocks.device)
    places = (tokens.clamp(max=vocab - 1) + beam[:, :, None] * vocab).flatten(1)
    scores = log_probs.flatten(1).gather(1, places).view_as(tokens) + beam_scores.gather(1, beam)[:, :, None]
    scores, chosen = scores.masked_fill_(tokens >= vocab, -math.inf).flatten(1).topk(count)
    return scores, places.gather(1, chosen)


class Prefix(NamedTuple):
    """A hypothesis in the making. It extends number `parent` of its beam; `state` is for constraints."""

    log_probability: float
    tokens: tuple[int, ...] = ()
    parent: int = 0
    state: Any = None


class Beam:
    """The search for one sentence, in at most `bound` tokens. Constraints override `propose` and `select`."""

    def __init__(self, bound: int, settings: SearchSettings) -> None:
        self.bound, self.settings = bound, settings
        self.open, self.length = [Prefix(0.0)], 0
        self.finished: list[Hypothesis] = []

    @staticmethod
    def propose(beams: Sequence[Any], log_probs: Tensor) -> Iterator[list[Prefix]]:
        """For each beam, the `beam_size` likeliest extensions that go on, and those as high in rank that end."""
        (_, width, vocab), size = log_probs.shape, beams[0].settings.beam_size
        so_far = [[one.log_probability for one in beam.open] + [-math.inf] * (width - len(beam.open)) for beam in beams]
        # Each prefix has one way to end, so twice the beam size leaves enough that go on.
        scores, places = best_candidates(log_probs, log_probs.new_tensor(so_far), 2 * size)
        for beam, own_scores, own_places in zip(beams, scores.tolist(), places.tolist(), strict=True):
            yield beam.extensions(own_scores, own_places, vocab)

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

    def select(self, candidates: list[Prefix]) -> list[Prefix]:
        return candidates

    def ends(self, token: int) -> bool:
        return token == self.settings.end_token or self.length + 1 == self.bound

    def advance(self, candidates: list[Prefix]) -> None:
        """Sets aside the candidates that end the sentence, and goes on with a choice of those that can still win."""
        settings, length, going_on = self.settings, self.length + 1, []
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
        self.open, self.length = self.select(going_on) if going_on else [], length


def require_finite(score: float) -> None:
    if not math.isfinite(score):
        raise FloatingPointError(
            "The model's scores are not finite. Its weights are damaged, or they overflow in half "
            "precision; try loading it with dtype=torch.float32."
        )


def _fill_gaps(staying: list[bool]) -> list[int]:
    """The rows that stay, ordered so that few move: the last ones take the places of those that leave."""
    count = sum(staying)
    movers = (row for row in range(count, len(staying)) if staying[row])
    return [row if staying[row] else next(movers) for row in range(count)]


def allowed_log_probs(logits: Tensor, beams: Sequence[Beam], length: int) -> Tensor:
    settings = beams[0].settings
    tokens = [*settings.banned_tokens, *([settings.end_token] if length <= settings.min_tokens else [])]
    forbidden = torch.tensor(tokens).to(logits.device, non_blocking=logits.is_cuda) if tokens else None
    logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
    if forbidden is not None and settings.renormalize:
        logits.index_fill_(2, forbidden, -math.inf)
    log_probs = torch.log_softmax(logits, 2, out=logits) if logits.is_cpu else logits.log_softmax(2)
    if forbidden is not None:
        log_probs.index_fill_(2, forbidden, -math.inf)
    for row, beam in enumerate(beams if settings.force_end else ()):
        if beam.bound == length:
            log_probs[row].fill_(-math.inf)[:, settings.end_token].zero_()
    return log_probs


def beam_search(stepper: Stepper, beams: Sequence[Beam], device: torch.device) -> list[list[Hypothesis]]:
    """The `n_best` hypotheses of each sentence, best first. The beams are of one kind, and share their settings."""
    active, settings = beams, beams[0].settings
    tokens, parents = [[settings.start_token]] * len(beams), [[0]] * len(beams)  # (active, prefixes)
    for length in itertools.count(1):
        log_probs = allowed_log_probs(stepper.step(*torch.tensor([tokens, parents], device=device)), active, length)
        for beam, candidates in zip(active, beams[0].propose(active, log_probs), strict=True):
            beam.advance(candidates)
        if not (rows := _fill_gaps([bool(beam.open) for beam in active])):
            break
        if len(rows) < len(active):
            stepper.keep(rows)
            active = [active[row] for row in rows]
        filled = [beam.open + beam.open[:1] * (settings.beam_size - len(beam.open)) for beam in active]
        tokens = [[prefix.tokens[-1] for prefix in prefixes] for prefixes in filled]
        parents = [[prefix.parent for prefix in prefixes] for prefixes in filled]
    return [beam.finished for beam in beams]
