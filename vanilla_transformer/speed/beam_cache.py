"""The decoder's state during beam search.

A sentence's beams share one cache. Every step appends one slot for each beam, and nothing is ever
reordered: a mask shows each beam the slots of its own ancestors. The beams are then simply several
queries of one attention, as they are for the source, whose keys are stored once.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..model.modeling_vanilla import (
    Decoder,
    PositionalEncoding,
    ScaledDotProductAttention,
    SelfAttention,
    SourceAttention,
    additive_mask,
)
from .copies import StandIns, shallow_copy
from .kernels import attention
from .packing import Packing

Decode = Callable[[Tensor], Tensor]  # tokens, (sentences, beams) -> their logits


class BeamCache:
    """`positions` is the decoder's, or a stand-in for it. The layers get rows, (sentences * beams, d_model)."""

    def __init__(self, decoder: Any, positions: Any, memory: Tensor, source: Packing, beam_size: int) -> None:
        self.config, self.positions, self.beam_size = decoder.config, positions, beam_size
        rows, sizes = source.pack(memory), (self.config.num_heads, self.config.key_size, self.config.value_size)
        projected = [source.spread_heads(layer.source_attn.kv_proj(rows), *sizes) for layer in decoder.layers]
        # (layers, sentences, heads, slots, d_k or d_v), as are self.keys and self.values
        self.source_keys, self.source_values = (torch.stack(tensors) for tensors in zip(*projected, strict=True))
        self.keys, self.values = self.source_keys[:, :, :, :0], self.source_values[:, :, :, :0]
        self.source_mask = additive_mask(source.real[:, None, None, :], self.keys.dtype)
        self.own_slot = self.keys.new_full((beam_size, beam_size), -math.inf).fill_diagonal_(0)
        self.ancestry = self.keys.new_zeros(source.batch, 1, 1, 0)  # (sentences, 1, beams, filled slots)
        self.table = memory.new_zeros(0, memory.shape[2])  # the encoding of each position that there is room for
        self.position = torch.zeros(1, dtype=torch.long, device=memory.device)
        self.length, self.first_steps = 0, source.length + 8

    @staticmethod
    def suits(decoder: Any) -> bool:
        """All layers share one tensor, so their heads must be alike."""
        attentions = [one for layer in decoder.layers for one in (layer.self_attn, layer.source_attn)]
        sizes = decoder.config.num_heads, decoder.config.key_size, decoder.config.value_size
        return all((one.num_heads, one.d_k, one.d_v) == sizes for one in attentions)

    def stand_ins(self) -> StandIns:
        return {
            Decoder: lambda module: shallow_copy(module, masks=lambda *_: (self.ancestry, self.source_mask)),
            PositionalEncoding: lambda _: lambda x, _: x[:, 0] + self.table.index_select(0, self.position),
            SelfAttention: lambda module: functools.partial(self._attend_to_self, module),
            SourceAttention: lambda module: functools.partial(self._attend_to_source, module),
            # Several sentences have too few queries each for the fused kernel.
            ScaledDotProductAttention: lambda module: attention(module, lambda q: len(q) > 1 and q.itemsize > 2),
        }

    def step(self, decode: Decode, tokens: Tensor, parents: Tensor) -> Tensor:
        if self.length == len(self.table):
            self._grow(min(2 * self.length or self.first_steps, self.config.length_ceiling or math.inf))
        self.length += 1
        return self._step(decode, tokens, parents)

    def _grow(self, steps: Any) -> None:
        blanks = self.table.new_zeros(1, steps, self.table.shape[1])
        self.table = self.positions(blanks, blanks.new_ones(1, steps, dtype=torch.bool))[0]
        filled = self.ancestry.shape[3]
        self.keys, self.values = (_with_slots(x, filled, steps * self.beam_size) for x in (self.keys, self.values))

    def _step(self, decode: Decode, tokens: Tensor, parents: Tensor) -> Tensor:
        sentences, beams = tokens.shape
        inherited = self.ancestry.gather(2, parents[:, None, :, None].expand(-1, -1, -1, self.ancestry.shape[3]))
        self.ancestry = torch.cat([inherited, self.own_slot[:beams, :beams].expand(sentences, 1, -1, -1)], dim=3)
        logits = decode(tokens)
        self.position += 1
        return logits

    def keep(self, sentences: list[int]) -> None:
        filled = self.ancestry.shape[3]
        caches = (self.keys[:, :, :, :filled], self.values[:, :, :, :filled], self.source_keys, self.source_values)
        # Rows only move towards the front, so copying in place loses nothing.
        for new, old in enumerate(sentences):
            if new != old:
                for cache in caches:
                    cache[:, new] = cache[:, old]
        count = len(sentences)
        self.keys, self.values = self.keys[:, :count], self.values[:, :count]
        self.source_keys, self.source_values = self.source_keys[:, :count], self.source_values[:, :count]
        self.ancestry, self.source_mask = self.ancestry[sentences], self.source_mask[sentences]

    def _stored(self, cache: Tensor, new: Tensor) -> Tensor:
        """One layer's keys or values, with this step's."""
        filled, beams = self.ancestry.shape[3], new.shape[2]
        cache.narrow(2, filled - beams, beams).copy_(new)
        return cache.narrow(2, 0, filled)

    def _attend_to_self(self, module: Any, x: Tensor, mask: Tensor, _: None) -> Tensor:
        qkv, layer = module.qkv_proj(x), module.layer_index
        q, k, v = module.split_heads(qkv.view(len(self.ancestry), -1, qkv.shape[1]), module.d_k, module.d_k, module.d_v)
        return _attend(module, q, self._stored(self.keys[layer], k), self._stored(self.values[layer], v), mask)

    def _attend_to_source(self, module: Any, x: Tensor, _memory: None, mask: Tensor, _: None) -> Tensor:
        q, layer = module.q_proj(x).view(len(self.ancestry), -1, module.num_heads, module.d_k), module.layer_index
        return _attend(module, q.transpose(1, 2), self.source_keys[layer], self.source_values[layer], mask)


def _attend(module: Any, q: Tensor, k: Tensor, v: Tensor, mask: Tensor) -> Tensor:
    heads = module.attention(q, k, v, mask)
    return module.out_proj(heads.transpose(1, 2).reshape(-1, module.num_heads * module.d_v))


def _with_slots(cache: Tensor, filled: int, slots: int) -> Tensor:
    """A cache with room for `slots`, holding the first `filled` slots of this one."""
    larger = cache.new_empty(*cache.shape[:3], slots, cache.shape[4])
    larger[:, :, :, :filled] = cache[:, :, :, :filled]
    return larger
