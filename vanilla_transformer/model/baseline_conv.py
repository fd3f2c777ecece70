"""The convolutional sequence-to-sequence model of Gehring et al. (2017). Sections here are that paper's."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import initialization as init

from .baseline_model import BaselineDecoder, BaselineEncoder, BaselineModel, EncoderOutput, Memory, State
from .translation_config import TranslationConfig

# Halves the variance of a sum of two (section 3.4).
_HALF = 0.5**0.5


class ConvolutionalConfig(TranslationConfig):
    """`d_model` is the size of an embedding, and `d_hidden` the number of channels."""

    model_type = "vanilla-conv"
    _model_reference = "baseline_conv.ConvolutionalModel"
    attribute_map = {"hidden_size": "d_model", "num_hidden_layers": "decoder_layers"}

    def __init__(
        self, d_hidden: int = 512, kernel_size: int = 3, max_learned_positions: int = 1024, **kwargs: Any
    ) -> None:
        self.d_hidden, self.kernel_size, self.max_learned_positions = d_hidden, kernel_size, max_learned_positions
        super().__init__(**kwargs)

    @property
    def length_ceiling(self) -> int:
        return self.max_learned_positions

    @property
    def description(self) -> str:
        return "The convolutional sequence-to-sequence model of Gehring et al. (2017)"

    def check(self) -> None:
        super().check()
        self._require_sizes("d_hidden", "kernel_size", "max_learned_positions")
        self._require("kernel_size", self.kernel_size % 2 == 1, "odd, so that the encoder's window has a middle")


class GatedConvolution(nn.Linear):
    """Section 3.2: GLU(W [x_i; ...; x_i+k-1] + b). As one matrix, it trains like every other layer."""

    def __init__(self, config: ConvolutionalConfig) -> None:
        super().__init__(config.kernel_size * config.d_hidden, 2 * config.d_hidden)


def _convolve(convolution: nn.Module, x: Tensor, kernel_size: int) -> Tensor:
    """(batch, length + kernel_size - 1, d_hidden) -> (batch, length, d_hidden)"""
    length = x.shape[1] - kernel_size + 1
    windows = torch.cat([x[:, start : start + length] for start in range(kernel_size)], dim=2)
    return F.glu(convolution(windows.flatten(0, 1))).view(len(x), length, -1)


def _embed(stack: "ConvolutionalEncoder | ConvolutionalDecoder", tokens: Tensor, start: int = 0) -> Tensor:
    """Section 3.1, but scaled to unit variance as in the Transformer, which learns faster (docs/baselines.md)."""
    end, table = start + tokens.shape[1], stack.positions
    BaselineModel.require_positions(end, table.num_embeddings)
    return stack.dropout((stack.embed_tokens(tokens) + table.weight[start:end]) * table.embedding_dim**0.5)


class ConvolutionalEncoder(BaselineEncoder):
    def __init__(self, config: ConvolutionalConfig) -> None:
        super().__init__(config)
        self.kernel_size = config.kernel_size
        self.positions = nn.Embedding(config.max_learned_positions, config.d_model)
        self.widen, self.narrow = nn.Linear(config.d_model, config.d_hidden), nn.Linear(config.d_hidden, config.d_model)
        self.convolutions = nn.ModuleList(GatedConvolution(config) for _ in range(config.encoder_layers))

    def encode(self, input_ids: Tensor, real: Tensor) -> list[Tensor]:
        embedded = _embed(self, input_ids)
        x, margin = self.widen(embedded), self.kernel_size // 2
        for convolution in self.convolutions:
            # Zeroed padding looks like the margin past the end of a sentence that stands alone.
            inputs = F.pad(self.dropout(x) * real[:, :, None], (0, 0, margin, margin))
            x = (x + _convolve(convolution, inputs, self.kernel_size)) * _HALF
        keys = self.narrow(x)
        return [keys, (keys + embedded) * _HALF]  # equation 2


class ConvolutionalDecoderLayer(nn.Module):
    def __init__(self, config: ConvolutionalConfig) -> None:
        super().__init__()
        self.convolution = GatedConvolution(config)
        self.query_proj = nn.Linear(config.d_hidden, config.d_model)
        self.out_proj = nn.Linear(config.d_model, config.d_hidden)


class ConvolutionalDecoder(BaselineDecoder):
    """Its state is a row of zeros, one for each token so far, then each layer's last kernel_size - 1 inputs."""

    def __init__(self, config: ConvolutionalConfig) -> None:
        super().__init__(config)
        self.kernel_size, self.d_hidden = config.kernel_size, config.d_hidden
        self.positions = nn.Embedding(config.max_learned_positions, config.d_model)
        self.widen, self.narrow = nn.Linear(config.d_model, config.d_hidden), nn.Linear(config.d_hidden, config.d_model)
        self.layers: Any = nn.ModuleList(ConvolutionalDecoderLayer(config) for _ in range(config.decoder_layers))

    def start(self, encoded: EncoderOutput, real: Tensor) -> tuple[Memory, State]:
        keys, values = encoded.to_tuple()
        keys = keys * keys.shape[2] ** -0.5  # at unit variance, the scores need the Transformer's scaling too
        margin = keys.new_zeros(len(keys), self.kernel_size - 1, self.d_hidden)
        return Memory(keys, values, real), [keys.new_zeros(len(keys), 0), *[margin] * len(self.layers)]

    def forward(self, tokens: Tensor, memory: Memory, state: State) -> tuple[Tensor, State, list[Tensor]]:
        start, steps = state[0].shape[1], tokens.shape[1]
        embedded = _embed(self, tokens, start)
        x, new_state, attentions = self.widen(embedded), [F.pad(state[0], (0, steps))], []
        for layer, earlier in zip(self.layers, state[1:], strict=True):
            inputs = torch.cat([earlier, self.dropout(x)], dim=1)  # a window ends at its own position
            hidden = _convolve(layer.convolution, inputs, self.kernel_size)
            context, weights = memory.attend((layer.query_proj(hidden) + embedded) * _HALF)  # equation 1
            x = (x + (hidden + layer.out_proj(context)) * _HALF) * _HALF
            new_state.append(inputs[:, steps:])
            attentions.append(weights)
        return self.dropout(self.narrow(x)), new_state, attentions


class ConvolutionalModel(BaselineModel):
    config_class = ConvolutionalConfig
    config: ConvolutionalConfig

    def __init__(self, config: ConvolutionalConfig) -> None:
        super().__init__(config, ConvolutionalEncoder, ConvolutionalDecoder)

    def _init_weights(self, module: nn.Module) -> None:
        """Section 3.5. A gate passes on about a quarter of the variance that it gets."""
        if isinstance(module, nn.Embedding) or module is self.lm_head:
            init.normal_(module.weight, std=self.config.d_model**-0.5)
        elif isinstance(module, nn.Linear):
            gain = 4 if isinstance(module, GatedConvolution) else 1
            init.normal_(module.weight, std=(gain / module.in_features) ** 0.5)
            init.zeros_(module.bias)
