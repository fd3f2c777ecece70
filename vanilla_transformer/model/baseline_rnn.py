"""The recurrent encoder-decoder of Cho et al. and Sutskever et al. (2014), and the same with attention.

At every step the decoder reads a context vector. Without attention that is always the encoder's summary of
the whole source. With it (Bahdanau et al., 2015), each step mixes its own from all of the encoder's states.
"""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import initialization as init

from .baseline_model import BaselineDecoder, BaselineEncoder, BaselineModel, EncoderOutput, Memory, State, reordered
from .translation_config import TranslationConfig

CELLS = {"lstm": (nn.LSTM, nn.LSTMCell), "gru": (nn.GRU, nn.GRUCell)}


class RecurrentConfig(TranslationConfig):
    """`d_model` is the size of an embedding, and `d_hidden` that of a state and of the context vector."""

    model_type = "vanilla-rnn"
    _model_reference = "baseline_rnn.RecurrentModel"
    attribute_map = {"hidden_size": "d_hidden", "num_hidden_layers": "decoder_layers"}

    def __init__(self, d_hidden: int = 512, cell: str = "gru", attention: bool = False, **kwargs: Any) -> None:
        self.d_hidden, self.cell, self.attention = d_hidden, cell, attention
        super().__init__(**kwargs)

    @property
    def attends_to_source(self) -> bool:
        return self.attention

    @property
    def description(self) -> str:
        return f"A recurrent encoder-decoder ({self.cell.upper()}) {'with' if self.attention else 'without'} attention"

    def check(self) -> None:
        super().check()
        self._require_sizes("d_hidden")
        self._require("d_hidden", self.d_hidden % 2 == 0, "even, since the encoder's two directions share it")
        self._require("cell", self.cell in tuple(CELLS), f"one of {', '.join(CELLS)}")
        self._require("attention", isinstance(self.attention, bool), "true or false")


class RecurrentEncoder(BaselineEncoder):
    """Each layer reads the source in both directions; a state is the two halves side by side."""

    def __init__(self, config: RecurrentConfig) -> None:
        super().__init__(config)
        network, sizes = CELLS[config.cell][0], [config.d_model] + [config.d_hidden] * (config.encoder_layers - 1)
        self.rightward, self.leftward = (
            nn.ModuleList(network(size, config.d_hidden // 2, batch_first=True) for size in sizes) for _ in range(2)
        )

    def encode(self, input_ids: Tensor, real: Tensor) -> list[Tensor]:
        places, lengths = torch.arange(real.shape[1], device=real.device), real.sum(1, keepdim=True)
        mirror = torch.where(real, lengths - 1 - places, places)  # padding stays last, where nothing depends on it
        x = self.embed_tokens(input_ids) * self.embed_tokens.embedding_dim**0.5
        for rightward, leftward in zip(self.rightward, self.leftward, strict=True):
            x = self.dropout(x)
            # Under autocast, cuDNN would take fp16 where bf16 was asked for, and most CPUs lack the kernel.
            with torch.autocast(x.device.type, enabled=False):
                x = torch.cat([rightward(x)[0], reordered(leftward(reordered(x, mirror))[0], mirror)], dim=2)
        return [x]


class RecurrentDecoder(BaselineDecoder):
    """Its state is the latest context, then for each layer the hidden state and, in an LSTM, the cell state."""

    def __init__(self, config: RecurrentConfig) -> None:
        super().__init__(config)
        d_model, d_hidden, layers = config.d_model, config.d_hidden, config.decoder_layers
        sizes = [d_model + d_hidden] + [d_hidden] * (layers - 1)
        self.cells = nn.ModuleList(CELLS[config.cell][1](size, d_hidden) for size in sizes)
        self.parts_of_state = 2 if config.cell == "lstm" else 1
        self.bridge = nn.Linear(d_hidden, layers * d_hidden)
        self.key_proj = nn.Linear(d_hidden, d_hidden, bias=False) if config.attention else None
        self.readout = nn.Linear(2 * d_hidden + d_model, d_model)

    def start(self, encoded: EncoderOutput, real: Tensor) -> tuple[Memory, State]:
        states, rows = encoded.last_hidden_state, torch.arange(len(real), device=real.device)
        first, last = real.int().argmax(1), real.cumsum(1).argmax(1)
        rightward, leftward = states.chunk(2, dim=2)
        summary = torch.cat([rightward[rows, last], leftward[rows, first]], dim=1)
        state = [summary]
        for hidden in self.bridge(summary).chunk(len(self.cells), dim=1):
            state += [hidden.tanh(), hidden][: self.parts_of_state]
        if self.key_proj is None:  # the summary is all that the decoder gets
            return Memory(states[:, :0], states[:, :0], real), state
        # The multiplicative score of Luong et al. (2015).
        return Memory(self.key_proj(states), states, real), state

    def forward(self, tokens: Tensor, memory: Memory, state: State) -> tuple[Tensor, State, list[Tensor]]:
        embedded = self.dropout(self.embed_tokens(tokens) * self.embed_tokens.embedding_dim**0.5)
        context, parts = state[0], self.parts_of_state
        layers = [state[start : start + parts] for start in range(1, len(state), parts)]
        outputs, attention = [], []
        for embedding in embedded.unbind(1):  # no step can begin before the one before it has ended
            x = torch.cat([embedding, context], dim=1)
            for index, cell in enumerate(self.cells):
                x = self.dropout(x) if index else x
                layers[index] = list(cell(x, layers[index])) if parts == 2 else [cell(x, *layers[index])]
                x = layers[index][0]
            if self.key_proj is not None:
                contexts, weights = memory.attend(x[:, None])
                context = contexts[:, 0]
                attention.append(weights)
            outputs.append(torch.cat([x, context], dim=1))
        x = self.readout(torch.cat([self.dropout(torch.stack(outputs, dim=1)), embedded], dim=2))
        state = [context, *(part for layer in layers for part in layer)]
        return x, state, [torch.cat(attention, dim=1)] if attention else []


class RecurrentModel(BaselineModel):
    config_class = RecurrentConfig
    config: RecurrentConfig

    def __init__(self, config: RecurrentConfig) -> None:
        super().__init__(config, RecurrentEncoder, RecurrentDecoder)

    def _init_weights(self, module: nn.Module) -> None:
        for name, parameter in module.named_parameters(recurse=False):
            if isinstance(module, nn.Embedding) or module is self.lm_head:
                init.normal_(parameter, std=self.config.d_model**-0.5)
            elif name.startswith("weight"):
                init.xavier_uniform_(parameter)
            elif name.startswith("bias_hh"):
                # The second gate keeps the old state in both kinds of cell. It starts mostly open.
                gate = torch.arange(len(parameter), device=parameter.device) // module.hidden_size  # type: ignore[operator]
                init.copy_(parameter, gate == 1)
            else:
                init.zeros_(parameter)
