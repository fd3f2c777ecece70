"""Attention for short sentences on a CPU, where moving the heads about costs more than the products.

One gather takes packed rows straight to (batch * heads, length, d_k), which plain batched products can use.
"""

import functools

import torch
from torch import Tensor
from torch.nn import functional as F

from vanilla_transformer.model.attention import MultiHeadAttention, SelfAttention, SourceAttention
from vanilla_transformer.model.packing import GatherRows, Packing
from vanilla_transformer.model.scopes import BatchScope

# Beyond this, the stored attention weights outweigh the gain.
MAX_LENGTH = 128


class _HeadLayout:
    """Indices between packed (rows, parts, heads) and padded (parts, batch, heads, length)."""

    def __init__(self, packing: Packing, parts: int, heads: int) -> None:
        rows, batch, length = len(packing.place_of_row), packing.batch, packing.length
        packed = torch.arange(rows * parts * heads).view(rows, parts, heads)
        padded = torch.arange(parts * batch * heads * length).view(parts, batch, heads, length)
        padded = padded.permute(1, 3, 0, 2).reshape(batch * length, parts, heads)
        self.packed_of = packed[packing.row_of_place].view(batch, length, parts, heads).permute(2, 0, 3, 1).flatten()
        self.padded_of = padded[packing.place_of_row].flatten()
        self.filler, self.padding = packed[packing.filler].flatten(), padded[packing.padding].flatten()
        self.rows, self.shape = rows, (parts, batch * heads, length, -1)

    def spread(self, rows: Tensor) -> tuple[Tensor, ...]:
        heads = GatherRows.apply(rows.view(len(self.padded_of), -1), self.packed_of, self.padded_of, self.filler)
        return heads.view(self.shape).unbind() if self.shape[0] > 1 else (heads.view(self.shape[1:]),)

    def pack(self, heads: Tensor) -> Tensor:
        return GatherRows.apply(heads.flatten(0, 1), self.padded_of, self.packed_of, self.padding).view(self.rows, -1)


class GatheredScope(BatchScope):
    """Needs d_k equal to d_v, and padding on the right."""

    @functools.cached_property
    def _layout(self) -> "functools._lru_cache_wrapper[_HeadLayout]":
        return functools.cache(_HeadLayout)

    def attend_to_self(self, attention: SelfAttention, qkv: Tensor) -> Tensor:
        if self.own.length > MAX_LENGTH:
            return super().attend_to_self(attention, qkv)
        q, k, v = self._layout(self.own, 3, attention.num_heads).spread(qkv)
        if self.source is None:
            return self._attend(attention, q, k, v, _padding_mask(self.own, q))
        return self._attend(attention, q, k, v, q.new_full((self.own.length,) * 2, -torch.inf).triu(1))

    def attend_to_source(self, attention: SourceAttention, queries: Tensor, memory: Tensor) -> Tensor:
        assert self.source is not None
        if max(self.own.length, self.source.length) > MAX_LENGTH:
            return super().attend_to_source(attention, queries, memory)
        (q,) = self._layout(self.own, 1, attention.num_heads).spread(queries)
        k, v = self._layout(self.source, 2, attention.num_heads).spread(attention.kv_proj(memory))
        return self._attend(attention, q, k, v, _padding_mask(self.source, q))

    def _attend(self, attention: MultiHeadAttention, q: Tensor, k: Tensor, v: Tensor, mask: Tensor) -> Tensor:
        weights = torch.add(mask, q.bmm(k.transpose(1, 2)), alpha=attention.scale).softmax(2)
        weights = F.dropout(weights, attention.dropout, attention.training)
        return self._layout(self.own, 1, attention.num_heads).pack(weights.bmm(v))


def _padding_mask(keys: Packing, q: Tensor) -> Tensor:
    """(batch * heads, 1, keys), to be added to the scores."""
    assert keys.real is not None
    mask = q.new_zeros(keys.real.shape).masked_fill_(~keys.real, -torch.inf)
    return mask.repeat_interleave(len(q) // keys.batch, dim=0)[:, None]
