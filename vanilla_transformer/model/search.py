"""Runs a batch of beams. It sees only scores: neither text nor a kind of model."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

from .beam import Beam, Hypothesis, Prefix

_BLOCK = 64


class Stepper(Protocol):
    """A decoder's state for a batch of sentences."""

    def step(self, tokens: Tensor, parents: Tensor) -> Tensor:
        """Extend beam `parents[s, b]` of each sentence by `tokens[s, b]`; give logits, (sentences, beams, vocab).

        The first call has one beam for each sentence. The search may write over the logits.
        """

    def keep(self, sentences: list[int]) -> None:
        """Go on with these sentences only, in this order. None may move to a later place."""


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


def _propose(beams: Sequence[Any], log_probs: Tensor) -> Iterator[list[Prefix]]:
    """For each beam, the `beam_size` likeliest extensions that go on, and those as high in rank that end."""
    if hasattr(beams[0], "propose"):
        return (beam.propose(own) for beam, own in zip(beams, log_probs.cpu().numpy(), strict=True))
    (_, width, vocab), size = log_probs.shape, beams[0].settings.beam_size
    so_far = [[one.log_probability for one in beam.open] + [-math.inf] * (width - len(beam.open)) for beam in beams]
    # Each prefix has one way to end, so twice the beam size leaves enough that go on.
    scores, places = best_candidates(log_probs, log_probs.new_tensor(so_far), 2 * size)
    return (beam.extensions(*own, vocab) for beam, *own in zip(beams, scores.tolist(), places.tolist(), strict=True))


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
        for beam, candidates in zip(active, _propose(active, log_probs), strict=True):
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
