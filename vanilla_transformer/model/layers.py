"""The boxes of the paper's Figure 1. Each takes and gives token rows, (rows, d_model)."""

import functools

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers.modeling_layers import GradientCheckpointingLayer

from .attention import Scope, SelfAttention, SourceAttention
from .configuration_vanilla import VanillaTransformerConfig
from .kernels import Linear, dropout


def sinusoids(length: int, d_model: int) -> Tensor:
    """Section 3.5: (length, d_model), with sines in the even columns and cosines in the odd."""
    wavelengths = 10000 ** (torch.arange(0, d_model, 2, dtype=torch.float64, device="cpu") / d_model)
    angles = torch.arange(length, dtype=torch.float64, device="cpu")[:, None] / wavelengths
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)


@functools.lru_cache(maxsize=16)
def _sinusoid_table(length: int, d_model: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    # Not a buffer: from_pretrained leaves unsaved buffers uninitialised, and a buffer has a fixed length.
    return sinusoids(length, d_model).to(dtype).to(device)


class PositionalEncoding(nn.Module):
    """Scales token embeddings by sqrt(d_model), adds their positions and applies dropout."""

    def __init__(self, config: VanillaTransformerConfig) -> None:
        super().__init__()
        self.d_model, self.dropout = config.d_model, config.dropout
        self.scale = config.d_model**0.5 if config.scale_embedding else 1.0
        self.is_sinusoidal, learned = (config.position_encoding == kind for kind in ("sinusoidal", "learned"))
        self.learned = nn.Embedding(config.max_learned_positions, config.d_model) if learned else None

    def forward(self, embeddings: Tensor, positions: Tensor, length: int) -> Tensor:
        """`positions` has one entry for each row, or one for all; all are below `length`."""
        if self.is_sinusoidal:
            table = _sinusoid_table(-(-length // 256) * 256, self.d_model, embeddings.device, embeddings.dtype)
            encodings = table.index_select(0, positions)
        elif self.learned is None:
            encodings = embeddings.new_zeros(1)
        elif length <= self.learned.num_embeddings:
            encodings = self.learned(positions)
        else:
            raise ValueError(
                f"A sequence has {length} tokens, but this model has learned positions for only "
                f"{self.learned.num_embeddings} (max_learned_positions)."
            )
        x = torch.add(encodings, embeddings, alpha=self.scale)
        return dropout(x, self.dropout) if self.training else x


class FeedForward(nn.Module):
    """Equation 2: max(0, x W1 + b1) W2 + b2."""

    def __init__(self, config: VanillaTransformerConfig) -> None:
        super().__init__()
        self.fc1 = Linear(config.d_model, config.d_ff)
        self.fc2 = Linear(config.d_ff, config.d_model)
        self.activation = {"relu": torch.relu_, "silu": F.silu, "gelu": F.gelu}[config.activation]
        self.dropout = config.activation_dropout

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.activation(self.fc1(x))
        return self.fc2(dropout(hidden, self.dropout) if self.training else hidden)


class AddAndNorm(nn.LayerNorm):
    """LayerNorm(x + Dropout(Sublayer(x))): sections 3.1 and 5.4."""

    def __init__(self, config: VanillaTransformerConfig) -> None:
        super().__init__(config.d_model, eps=config.layer_norm_eps)
        self.dropout = config.dropout

    def forward(self, x: Tensor, sublayer_output: Tensor) -> Tensor:  # type: ignore[override]
        x = dropout(sublayer_output, self.dropout, added_to=x) if self.training else x + sublayer_output
        return torch.layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps)


class EncoderLayer(GradientCheckpointingLayer):
    def __init__(self, config: VanillaTransformerConfig, layer_index: int) -> None:
        super().__init__()
        self.self_attn = SelfAttention(config, layer_index)
        self.self_attn_layer_norm = AddAndNorm(config)
        self.feed_forward = FeedForward(config)
        self.feed_forward_layer_norm = AddAndNorm(config)

    def forward(self, x: Tensor, scope: Scope) -> Tensor:
        x = self.self_attn_layer_norm(x, self.self_attn(x, scope))
        return self.feed_forward_layer_norm(x, self.feed_forward(x))


class DecoderLayer(GradientCheckpointingLayer):
    def __init__(self, config: VanillaTransformerConfig, layer_index: int) -> None:
        super().__init__()
        self.self_attn = SelfAttention(config, layer_index)
        self.self_attn_layer_norm = AddAndNorm(config)
        self.source_attn = SourceAttention(config, layer_index)
        self.source_attn_layer_norm = AddAndNorm(config)
        self.feed_forward = FeedForward(config)
        self.feed_forward_layer_norm = AddAndNorm(config)

    def forward(self, x: Tensor, memory: Tensor, scope: Scope) -> Tensor:
        x = self.self_attn_layer_norm(x, self.self_attn(x, scope))
        x = self.source_attn_layer_norm(x, self.source_attn(x, memory, scope))
        return self.feed_forward_layer_norm(x, self.feed_forward(x))
