"""Multi-head attention (section 3.2).

The modules here hold the weights and take token rows, (rows, d_model). Which rows may look at which
is the business of a `Scope`, so the same layers serve training, stock generation and beam search.
"""

from typing import Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .configuration_vanilla import VanillaTransformerConfig
from .kernels import Linear


class Scope(Protocol):
    """Arranges projected rows into sentences and calls `attend`. Returns (rows, heads * d_v)."""

    def attend_to_self(self, attention: "SelfAttention", qkv: Tensor) -> Tensor: ...

    def attend_to_source(self, attention: "SourceAttention", queries: Tensor, memory: Tensor) -> Tensor: ...


def causal_mask(queries: int, keys: int, device: torch.device) -> Tensor:
    """(queries, keys), True where a query may look. The queries are the last of the keys."""
    return torch.ones(queries, keys, dtype=torch.bool, device=device).tril(keys - queries)


class MultiHeadAttention(nn.Module):
    def __init__(self, config: VanillaTransformerConfig, layer_index: int) -> None:
        super().__init__()
        self.layer_index = layer_index
        self.num_heads, self.d_k, self.d_v = config.num_heads, config.key_size, config.value_size
        self.scale = self.d_k**-0.5 if config.scale_attention else 1.0
        self.dropout = config.attention_dropout
        self.out_proj = Linear(self.num_heads * self.d_v, config.d_model)

    def split_heads(self, projected: Tensor, *sizes: int) -> list[Tensor]:
        """(batch, length, heads * sum(sizes)) -> one (batch, heads, length, size) for each size."""
        batch, length, _ = projected.shape
        parts = projected.split_with_sizes([self.num_heads * size for size in sizes], -1) if sizes[1:] else [projected]
        return [part.view(batch, length, self.num_heads, -1).transpose(1, 2) for part in parts]

    def attend(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        mask: Tensor | None,
        causal: bool = False,
        record: list[Tensor] | None = None,
    ) -> Tensor:
        """Equation 1, for all heads: (batch, heads, length, size) -> (batch, length, heads * d_v).

        `mask` is True where a query may look, or is added to the scores; `causal` stands in for a
        mask. The attention weights are appended to `record`, if there is one.
        """
        dropout = self.dropout if self.training else 0.0
        # PyTorch's fused CPU kernel is ten times slower in half precision than plain products.
        if record is None and not (q.is_cpu and q.element_size() == 2 and q.requires_grad):
            heads = F.scaled_dot_product_attention(q, k, v, mask, dropout, causal, scale=self.scale)
        else:
            scores = q @ k.transpose(2, 3) * self.scale
            if causal:
                mask = causal_mask(q.shape[2], k.shape[2], q.device)
            if mask is not None:
                scores = scores.masked_fill(~mask, torch.finfo(scores.dtype).min)
            weights = scores.softmax(-1)
            if record is not None:
                record.append(weights)
            heads = F.dropout(weights, dropout).to(v.dtype) @ v
        return heads.transpose(1, 2).flatten(2)


class SelfAttention(MultiHeadAttention):
    def __init__(self, config: VanillaTransformerConfig, layer_index: int) -> None:
        super().__init__(config, layer_index)
        self.qkv_proj = Linear(config.d_model, self.num_heads * (2 * self.d_k + self.d_v))

    def split_qkv(self, qkv: Tensor) -> list[Tensor]:
        return self.split_heads(qkv, self.d_k, self.d_k, self.d_v)

    def forward(self, x: Tensor, scope: Scope) -> Tensor:
        return self.out_proj(scope.attend_to_self(self, self.qkv_proj(x)))


class SourceAttention(MultiHeadAttention):
    """Encoder-decoder attention: queries from the decoder, keys and values from the encoder's `memory`."""

    def __init__(self, config: VanillaTransformerConfig, layer_index: int) -> None:
        super().__init__(config, layer_index)
        self.q_proj = Linear(config.d_model, self.num_heads * self.d_k)
        self.kv_proj = Linear(config.d_model, self.num_heads * (self.d_k + self.d_v))

    def split_kv(self, kv: Tensor) -> list[Tensor]:
        return self.split_heads(kv, self.d_k, self.d_v)

    def forward(self, x: Tensor, memory: Tensor, scope: Scope) -> Tensor:
        return self.out_proj(scope.attend_to_source(self, self.q_proj(x), memory))
