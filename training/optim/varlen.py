"""Attention on packed rows, with no padding at all. PyTorch has the kernel for CUDA GPUs only."""

import functools

import torch
from torch import Tensor
from torch.nn import functional as F

from vanilla_transformer.model.attention import MultiHeadAttention, SelfAttention, SourceAttention
from vanilla_transformer.model.packing import Packing
from vanilla_transformer.model.scopes import BatchScope


def _offsets(packing: Packing) -> Tensor:
    """Where each sentence's rows start, and where the last ones end."""
    assert packing.real is not None
    return F.pad(packing.real.sum(1).cumsum(0), (1, 0)).to(torch.int32)


class VarlenScope(BatchScope):
    @functools.cached_property
    def own_offsets(self) -> Tensor:
        return _offsets(self.own)

    @functools.cached_property
    def source_offsets(self) -> Tensor:
        assert self.source is not None
        return _offsets(self.source)

    def attend_to_self(self, attention: SelfAttention, qkv: Tensor) -> Tensor:
        q, k, v = qkv.chunk(3, dim=1)
        return self._attend(attention, q, k, v, self.own, self.own_offsets, self.source is not None)

    def attend_to_source(self, attention: SourceAttention, queries: Tensor, memory: Tensor) -> Tensor:
        assert self.source is not None
        k, v = attention.kv_proj(memory).chunk(2, dim=1)
        return self._attend(attention, queries, k, v, self.source, self.source_offsets, causal=False)

    def _attend(
        self,
        attention: MultiHeadAttention,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        keys: Packing,
        offsets: Tensor,
        causal: bool,
    ) -> Tensor:
        from torch.nn.attention.varlen import varlen_attn

        filler = len(q) - self.own.count
        q, k, v = (
            rows[:count].unflatten(1, (attention.num_heads, -1))
            for rows, count in ((q, self.own.count), (k, keys.count), (v, keys.count))
        )
        window = (-1, 0) if causal else (-1, -1)
        heads = varlen_attn(
            q, k, v, self.own_offsets, offsets, self.own.length, keys.length, scale=attention.scale, window_size=window
        )
        return F.pad(heads.flatten(1), (0, 0, 0, filler))  # type: ignore[union-attr]
