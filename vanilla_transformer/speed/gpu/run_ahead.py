"""The beam search, with the device a few steps ahead of the host, so that it never stands idle.

The device extends the likeliest prefixes that go on, which needs nothing from the host. The host's `Beam`s read the
same candidates later. Prefixes that they drop are the least likely ones and cannot win, so the results are the same.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ...model.beam import Beam, Hypothesis
from ...model.search import Stepper, allowed_log_probs, best_candidates

# The host reads this many steps at once, while the device has this many more to work on.
_STEPS_READ, _STEPS_AHEAD = 4, 2


def search_ahead(stepper: Stepper, beams: Sequence[Beam], device: torch.device) -> list[list[Hypothesis]]:
    settings, last = beams[0].settings, max(beam.bound for beam in beams)
    tokens = torch.full((len(beams), 1), settings.start_token, device=device)
    parents, so_far = torch.zeros_like(tokens), torch.zeros(tokens.shape, device=device)
    unread: list[tuple[Tensor, Tensor, Any]] = []
    for length in range(1, last + 1):
        log_probs = allowed_log_probs(stepper.step(tokens, parents), beams, length)
        scores, places = best_candidates(log_probs, so_far, 2 * settings.beam_size)
        copies = scores.to("cpu", non_blocking=True), places.to("cpu", non_blocking=True)
        unread.append((*copies, torch.get_device_module(device).current_stream(device).record_event()))
        vocab = log_probs.shape[2]
        going_on = scores.masked_fill(places % vocab == settings.end_token, -torch.inf)
        so_far, ranks = (x[:, : settings.beam_size] for x in going_on.sort(dim=1, descending=True, stable=True))
        chosen = places.gather(1, ranks)
        parents, tokens = chosen // vocab, chosen % vocab
        if len(unread) == _STEPS_READ + _STEPS_AHEAD or length == last:
            _read(unread if length == last else unread[:_STEPS_READ], beams, vocab)
            del unread[:_STEPS_READ]
            if not any(beam.open for beam in beams):
                break
    return [beam.finished for beam in beams]


def _read(steps: list[tuple[Tensor, Tensor, Any]], beams: Sequence[Beam], vocab: int) -> None:
    if copied := steps[-1][2]:  # a CPU has no events
        copied.synchronize()
    for scores, places, _ in steps:
        for beam, own_scores, own_places in zip(beams, scores.tolist(), places.tolist(), strict=True):
            if beam.open:
                beam.advance(beam.extensions(own_scores, own_places, vocab))
