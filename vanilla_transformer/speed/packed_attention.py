"""Stand-ins for the attention modules, for layers that get packed rows."""

import dataclasses
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ..model.modeling_vanilla import SelfAttention
from . import fused
from .packing import Packing


@dataclasses.dataclass
class GatheredAttention:
    """One gather takes the rows straight to padded heads. `source` is None in the encoder."""

    own: Packing
    source: Packing | None
    module: Any

    @torch.compiler.disable  # the shapes in here change with every batch
    def __call__(self, x: Tensor, *others: Any) -> Tensor:
        module = self.module
        if isinstance(module, SelfAttention):
            q, k, v = self.split(module.qkv_proj(x), self.own, module.d_k, module.d_k, module.d_v)
            return module.out_proj(self.attend(q, k, v, others[0], self.own))
        assert self.source is not None
        (q,) = self.split(module.q_proj(x), self.own, module.d_k)
        k, v = self.split(module.kv_proj(others[0]), self.source, module.d_k, module.d_v)
        return module.out_proj(self.attend(q, k, v, others[1], self.source))

    def split(self, rows: Tensor, packing: Packing, *sizes: int) -> list[Tensor]:
        return packing.spread_heads(rows, self.module.num_heads, *sizes)

    def attend(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor, keys: Packing) -> Tensor:
        return self.own.pack_heads(self.module.attention(q, k, v, mask.to(q.dtype)))


class FusedAttention(GatheredAttention):
    """No padding at all, on a CPU."""

    def __call__(self, x: Tensor, *others: Any) -> Tensor:
        module = self.module
        if isinstance(module, SelfAttention):
            attend = fused.Attention(module, self.own, self.own, is_causal=self.source is not None)
            return module.out_proj(attend(module.qkv_proj(x)))
        assert self.source is not None
        attend = fused.Attention(module, self.own, self.source, is_causal=False)
        return module.out_proj(attend(module.q_proj(x), module.kv_proj(others[0])))


class VarlenAttention(GatheredAttention):
    """No padding at all. PyTorch has the kernel for CUDA GPUs only."""

    def split(self, rows: Tensor, packing: Packing, *sizes: int) -> list[Tensor]:
        return list(rows[: packing.count].unflatten(1, (len(sizes), self.module.num_heads, -1)).unbind(1))

    def attend(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor, keys: Packing) -> Tensor:
        from torch.nn.attention.varlen import varlen_attn

        own, scale = self.own, self.module._modules["attention"].scale
        window = (-1, 0) if self.source is not None and keys is own else (-1, -1)
        heads = varlen_attn(
            q, k, v, own.offsets[:-1], keys.offsets[:-1], own.length, keys.length, scale=scale, window_size=window
        )
        return F.pad(heads.flatten(1), (0, 0, 0, own.rows - own.count))  # type: ignore[union-attr]
