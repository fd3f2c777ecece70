"""Greedy and beam search (section 6.1). It sees only scores: neither text nor a kind of model."""

import math
from dataclasses import dataclass
from typing import Protocol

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

    def length_penalty(self, length: int) -> float:
        return length_penalty(length, self.alpha)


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


class _Sentence:
    """The search's record for one sentence. A prefix is a linked list: (last token, earlier prefix)."""

    def __init__(self, bound: int, settings: SearchSettings) -> None:
        self.bound, self.settings = bound, settings
        self.prefixes: list[tuple] = [()]
        self.finished: list[Hypothesis] = []

    def advance(self, scores: list[float], places: list[int], vocab: int, length: int) -> list[int] | None:
        """Take one step's candidates, best first. Gives the ranks of those that go on, or None when done."""
        settings = self.settings
        if math.isnan(scores[0]) or scores[0] == -math.inf:
            raise FloatingPointError(
                "The model's scores are not finite. Its weights are damaged, or they overflow in half "
                "precision; try loading it with dtype=torch.float32."
            )
        ranks, prefixes = [], []
        for rank, place in enumerate(places):
            beam, token = divmod(place, vocab)
            prefix = (token, self.prefixes[beam])
            if token != settings.end_token and length < self.bound:
                ranks.append(rank)
                prefixes.append(prefix)
                if len(ranks) == settings.beam_size:
                    break
            elif rank < settings.beam_size and scores[rank] > -math.inf:
                self._finish(prefix, scores[rank], length)
        self.prefixes = prefixes
        return None if not ranks or self._cannot_improve(scores[ranks[0]], length) else ranks

    def _finish(self, prefix: tuple, log_probability: float, length: int) -> None:
        tokens = []
        while prefix:
            token, prefix = prefix
            tokens.append(token)
        score = log_probability / self.settings.length_penalty(length)
        self.finished.append(Hypothesis(tokens[::-1], log_probability, score))
        self.finished.sort(key=lambda hypothesis: -hypothesis.score)
        del self.finished[self.settings.n_best :]

    def _cannot_improve(self, best_open: float, length: int) -> bool:
        settings = self.settings
        if len(self.finished) < settings.n_best:
            return False
        if settings.beam_size == 1:
            return True
        # A log-probability only falls, so its best case is the kindest length penalty still in reach.
        kindest = settings.length_penalty(self.bound if settings.alpha > 0 else length + 1)
        return best_open / kindest <= self.finished[-1].score


def _fill_gaps(staying: list[bool]) -> list[int]:
    """The rows that stay, ordered so that few move: the last ones take the places of those that leave."""
    count = sum(staying)
    movers = (row for row in range(count, len(staying)) if staying[row])
    return [row if staying[row] else next(movers) for row in range(count)]


def allowed_log_probs(logits: Tensor, settings: SearchSettings, length: int) -> Tensor:
    forbidden = [*settings.banned_tokens, *([settings.end_token] if length <= settings.min_tokens else [])]
    logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
    if forbidden and settings.renormalize:
        logits[:, :, forbidden] = -math.inf
    log_probs = torch.log_softmax(logits, 2, out=logits) if logits.is_cpu else logits.log_softmax(2)
    if forbidden:
        log_probs[:, :, forbidden] = -math.inf
    return log_probs


def beam_search(
    stepper: Stepper, bounds: list[int], settings: SearchSettings, device: torch.device
) -> list[list[Hypothesis]]:
    """The `n_best` hypotheses of each sentence, best first, each of at most `bounds[sentence]` tokens.

    Each step ranks all one-token extensions. Those among the best `beam_size` that end the sentence
    are set aside, and the best `beam_size` that do not end it go on. A beam of 1 is greedy search.
    """
    sentences = [_Sentence(bound, settings) for bound in bounds]
    active = sentences
    tokens = torch.full((len(bounds), 1), settings.start_token, device=device)  # (active, beams)
    parents = torch.zeros_like(tokens)
    scores = torch.zeros(tokens.shape, device=device)
    length = 0
    while active:
        length += 1
        log_probs = allowed_log_probs(stepper.step(tokens, parents), settings, length)
        if settings.force_end and (ending := [row for row, sentence in enumerate(active) if sentence.bound == length]):
            log_probs[ending] = -math.inf
            log_probs[ending, :, settings.end_token] = 0
        vocab = log_probs.shape[2]
        # Each beam has one way to end, so twice the beam size leaves enough that go on.
        scores, places = best_candidates(log_probs, scores, 2 * settings.beam_size)
        ranks = [
            sentence.advance(row_scores, row_places, vocab, length)
            for sentence, row_scores, row_places in zip(active, scores.tolist(), places.tolist(), strict=True)
        ]
        if None in ranks:
            rows = _fill_gaps([row is not None for row in ranks])
            if not rows:
                break
            stepper.keep(rows)
            active, ranks = [active[row] for row in rows], [ranks[row] for row in rows]
            scores, places = scores[rows], places[rows]
        chosen = torch.tensor(ranks, device=device)
        scores, places = scores.gather(1, chosen), places.gather(1, chosen)
        tokens, parents = places % vocab, places // vocab
    return [sentence.finished for sentence in sentences]
