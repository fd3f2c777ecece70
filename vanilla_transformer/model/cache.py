"""The decoder's state during beam search.

A sentence's beams share one cache. Every step appends one slot for each beam, and nothing is ever
reordered: a mask shows each beam the slots of its own ancestors. The beams are then simply several
queries of one attention, as they are for the source, whose keys are stored once.
"""

import math

import torch
from torch import Tensor, nn

from .attention import MultiHeadAttention, SelfAttention, SourceAttention
from .packing import Packing
from .scopes import key_mask
from .stacks import Decoder


class CachedDecoder:
    """The Transformer's `Stepper`, and the `Scope` of its own attention layers."""

    def __init__(self, decoder: Decoder, lm_head: nn.Module, memory: Tensor, source: Packing, beam_size: int) -> None:
        self.decoder, self.lm_head, self.memory = decoder, lm_head, memory
        attentions = [layer.source_attn for layer in decoder.layers]
        projected = [attention.split_kv(source.spread(attention.kv_proj(memory))) for attention in attentions]
        # (layers, sentences, heads, slots, d_k or d_v), as are self.keys and self.values
        self.source_keys, self.source_values = (torch.stack(tensors) for tensors in zip(*projected, strict=True))
        self.keys, self.values = (
            _with_slots(stored, 0, beam_size * (source.length + 8)) for stored in (self.source_keys, self.source_values)
        )
        # Masks here are added to the scores, which saves converting them in every layer.
        self.source_mask = None
        if source.real is not None and source.count < source.batch * source.length:
            self.source_mask = key_mask(self.keys.new_zeros(source.real.shape).masked_fill_(~source.real, -math.inf))
        self.own_slot = self.keys.new_full((beam_size, beam_size), -math.inf).fill_diagonal_(0)
        self.ancestry = self.keys.new_zeros(source.batch, 1, 1, 0)  # (sentences, 1, beams, filled slots)
        self.length = 0

    def step(self, tokens: Tensor, parents: Tensor) -> Tensor:
        sentences, beams = tokens.shape
        filled = self.ancestry.shape[3]
        if filled + beams > self.keys.shape[3]:
            self.keys, self.values = (_with_slots(stored, filled, 2 * filled) for stored in (self.keys, self.values))
        inherited = self.ancestry.gather(2, parents.view(sentences, 1, beams, 1).expand(-1, -1, -1, filled))
        self.ancestry = torch.cat([inherited, self.own_slot[:beams, :beams].expand(sentences, 1, -1, -1)], dim=3)
        position = tokens.new_full((1,), self.length)
        self.length += 1
        return self.logits(tokens, position, self.length)

    def logits(self, tokens: Tensor, position: Tensor, length: int) -> Tensor:
        x = self.decoder.positions(self.decoder.embed_tokens(tokens.flatten()), position, length)
        return self.lm_head(self.decoder.run_layers(x, self.memory, self)).unflatten(0, tokens.shape)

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
        self.ancestry = self.ancestry[sentences]
        if self.source_mask is not None:
            self.source_mask = self.source_mask[sentences]

    def attend_to_self(self, attention: SelfAttention, qkv: Tensor) -> Tensor:
        sentences, _, beams, filled = self.ancestry.shape
        q, k, v = attention.split_qkv(qkv.view(sentences, beams, -1))
        keys = self.keys[attention.layer_index].narrow(2, 0, filled)
        values = self.values[attention.layer_index].narrow(2, 0, filled)
        keys.narrow(2, filled - beams, beams).copy_(k)
        values.narrow(2, filled - beams, beams).copy_(v)
        return _attend(attention, q, keys, values, self.ancestry)

    def attend_to_source(self, attention: SourceAttention, queries: Tensor, memory: Tensor) -> Tensor:
        sentences, _, beams, _ = self.ancestry.shape
        q = queries.view(sentences, beams, attention.num_heads, -1).transpose(1, 2)
        layer = attention.layer_index
        return _attend(attention, q, self.source_keys[layer], self.source_values[layer], self.source_mask)


def _attend(attention: MultiHeadAttention, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> Tensor:
    """Gives token rows. With so few queries a sentence, plain products beat the CPU's fused kernel."""
    sentences, heads, beams, _ = q.shape
    if sentences == 1 or not q.is_cpu or q.element_size() == 2 or attention.training:
        return attention.attend(q, k, v, mask).flatten(0, 1)
    scores = q.flatten(0, 1).bmm(k.flatten(0, 1).mT).view(sentences, heads, beams, -1)
    scores = scores.mul_(attention.scale) if mask is None else torch.add(mask, scores, alpha=attention.scale)
    attended = scores.softmax(3).flatten(0, 1).bmm(v.flatten(0, 1))
    return attended.view(sentences, heads, beams, -1).transpose(1, 2).reshape(sentences * beams, -1)


def _with_slots(cache: Tensor, filled: int, slots: int) -> Tensor:
    """A cache with room for `slots`, holding the first `filled` slots of this one."""
    larger = cache.new_empty(*cache.shape[:3], slots, cache.shape[4])
    larger[:, :, :, :filled] = cache[:, :, :, :filled]
    return larger
