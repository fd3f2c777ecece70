"""A decoding step whose shapes and addresses never change, so that a CUDA graph can replay it in one launch."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..model.attention import SelfAttention
from ..model.cache import CachedDecoder
from ..model.packing import Packing
from ..model.stacks import Decoder

_STEPS_MULTIPLE = 16


class StaticDecoder(CachedDecoder):
    """Finished sentences stay in the batch unread, and attention covers every slot, filled or masked.

    Without a GPU the same step runs operation by operation.
    """

    def __init__(self, decoder: Decoder, lm_head: nn.Module, memory: Tensor, source: Packing, beam_size: int) -> None:
        super().__init__(decoder, lm_head, memory, source, beam_size)
        self.rows = torch.arange(source.batch, device=memory.device)
        self.beams = torch.arange(beam_size, device=memory.device)
        self.tokens, self.parents = (self.rows.new_zeros(source.batch, beam_size) for _ in range(2))
        self.position = self.rows.new_zeros(1)
        self.keys, self.values = self.keys[:, :, :, :0], self.values[:, :, :, :0]
        self.ancestry = self.ancestry.expand(-1, -1, beam_size, -1)
        self.capacity = 0
        self._grow(-(-(source.length + 8) // _STEPS_MULTIPLE) * _STEPS_MULTIPLE)

    def _grow(self, steps: int) -> None:
        slots = steps * len(self.beams)
        self.keys, self.values = F.pad(self.keys, (0, 0, 0, slots)), F.pad(self.values, (0, 0, 0, slots))
        self.ancestry = F.pad(self.ancestry, (0, slots), value=-math.inf)
        self.capacity += steps
        self.graph: torch.cuda.CUDAGraph | None = None

    def step(self, tokens: Tensor, parents: Tensor) -> Tensor:
        if self.length == self.capacity:
            self._grow(self.capacity)
        self.length += 1
        beams = tokens.shape[1]
        self.tokens[self.rows, :beams], self.parents[self.rows, :beams] = tokens, parents
        return (self._replay() if tokens.is_cuda else self._advance())[self.rows, :beams]

    def _advance(self) -> Tensor:
        """Reads and writes only tensors that outlive it, and never waits for the device."""
        self.new_slots = self.position * len(self.beams) + self.beams
        self.ancestry.copy_(self.ancestry.gather(2, self.parents[:, None, :, None].expand_as(self.ancestry)))
        self.ancestry.index_copy_(3, self.new_slots, self.own_slot.expand(len(self.ancestry), 1, -1, -1))
        learned = self.decoder.positions.learned
        logits = self.logits(self.tokens, self.position, self.capacity if learned is None else learned.num_embeddings)
        self.position += 1
        return logits

    def _replay(self) -> Tensor:
        if self.graph is not None:
            self.graph.replay()
            return self.replayed_logits
        # A capture needs a warm-up on a side stream, and runs nothing itself. This step serves as the warm-up.
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            logits = self._advance()
            self.graph = torch.cuda.CUDAGraph()
            self.graph.capture_begin()
            self.replayed_logits: Tensor = self._advance()
            self.graph.capture_end()
        torch.cuda.current_stream().wait_stream(side)
        return logits

    def keep(self, sentences: list[int]) -> None:
        self.rows = self.rows[sentences]

    def attend_to_self(self, attention: SelfAttention, qkv: Tensor) -> Tensor:
        q, k, v = attention.split_qkv(qkv.view(*self.tokens.shape, -1))
        keys = self.keys[attention.layer_index].index_copy_(2, self.new_slots, k)
        values = self.values[attention.layer_index].index_copy_(2, self.new_slots, v)
        return attention.attend(q, keys, values, self.ancestry).flatten(0, 1)
