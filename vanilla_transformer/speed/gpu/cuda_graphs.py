"""A decoding step whose shapes and addresses never change, so that a CUDA graph can replay it in one launch."""

import math
import threading
import types
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ..beam_cache import BeamCache, Decode

_STEPS_MULTIPLE = 16
_CAPTURING = threading.Lock()  # torch allows one capture at a time
_THREAD = threading.local()


def _workshop(device: torch.device) -> Any:
    """This thread's side stream and latest graph. A new stream or memory pool for each batch would pile up memory."""
    return vars(_THREAD).setdefault(str(device), types.SimpleNamespace(stream=torch.cuda.Stream(device), graph=None))


class StaticBeamCache(BeamCache):
    """Finished sentences stay in the batch unread, and attention covers every slot, filled or masked.

    Without a GPU the same step runs operation by operation.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.rows = torch.arange(len(self.ancestry), device=self.keys.device)
        self.beams = torch.arange(self.beam_size, device=self.keys.device)
        self.tokens, self.parents = self.rows.new_zeros(2, len(self.rows), self.beam_size)
        self.ancestry = self.ancestry.expand(-1, -1, self.beam_size, -1)
        self.first_steps = -(-self.first_steps // _STEPS_MULTIPLE) * _STEPS_MULTIPLE

    def _grow(self, steps: int) -> None:
        super()._grow(steps)
        filled = self.ancestry.shape[3]
        self.keys[:, :, :, filled:] = self.values[:, :, :, filled:] = 0
        self.ancestry = F.pad(self.ancestry, (0, self.keys.shape[3] - filled), value=-math.inf)
        self.graph: torch.cuda.CUDAGraph | None = None

    def _step(self, decode: Decode, tokens: Tensor, parents: Tensor) -> Tensor:
        beams = tokens.shape[1]
        self.tokens[self.rows, :beams], self.parents[self.rows, :beams] = tokens, parents
        return (self._replay(decode) if tokens.is_cuda else self._advance(decode))[self.rows, :beams]

    def _advance(self, decode: Decode) -> Tensor:
        """Reads and writes only tensors that outlive it, and never waits for the device."""
        self.new_slots = self.position * self.beam_size + self.beams
        self.ancestry.copy_(self.ancestry.gather(2, self.parents[:, None, :, None].expand_as(self.ancestry)))
        self.ancestry.index_copy_(3, self.new_slots, self.own_slot.expand(len(self.ancestry), 1, -1, -1))
        logits = decode(self.tokens)
        self.position += 1
        return logits

    def _replay(self, decode: Decode) -> Tensor:
        if self.graph is not None:
            self.graph.replay()
            return self.replayed_logits
        # A capture needs a warm-up on a side stream, and runs nothing itself. This step serves as the warm-up.
        workshop, main = _workshop(self.keys.device), torch.cuda.current_stream(self.keys.device)
        workshop.stream.wait_stream(main)
        with _CAPTURING, torch.cuda.stream(workshop.stream):
            logits, graph = self._advance(decode), torch.cuda.CUDAGraph()
            with torch.inference_mode(False):  # it makes tensors that the user's own graphs will write to
                graph.capture_begin(workshop.graph and workshop.graph.pool(), capture_error_mode="thread_local")
            try:
                self.replayed_logits: Tensor = self._advance(decode)
            finally:
                graph.capture_end()
            self.graph = workshop.graph = graph
        main.wait_stream(workshop.stream)
        return logits

    def keep(self, sentences: list[int]) -> None:
        self.rows = self.rows[sentences]

    def _stored(self, cache: Tensor, new: Tensor) -> Tensor:
        return cache.index_copy_(2, self.new_slots, new)
