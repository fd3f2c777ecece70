"""The encoder and decoder stacks (section 3.1)."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers.modeling_outputs import BaseModelOutput

from .attention import Scope
from .configuration_vanilla import VanillaTransformerConfig
from .layers import DecoderLayer, EncoderLayer, PositionalEncoding
from .packing import Packing, pack_source
from .scopes import BatchScope


class Stack(nn.Module):
    layers: Any  # a ModuleList, whose type would hide what the layers hold

    def __init__(self, config: VanillaTransformerConfig, layers: list[nn.Module]) -> None:
        super().__init__()
        self.config = config
        self.embed_tokens = nn.Embedding(config.vocab_size, config.d_model)
        self.positions = PositionalEncoding(config)
        self.layers = nn.ModuleList(layers)

    def embed(self, inputs: Tensor, packing: Packing, start: int = 0) -> Tensor:
        """Token ids, (batch, length), or their embeddings -> the rows that enter the first layer."""
        embeddings = packing.pack(inputs) if inputs.dim() == 3 else self.embed_tokens(packing.pack(inputs))
        if packing.real is None:
            positions = torch.arange(start, start + packing.length, device=inputs.device).expand(packing.batch, -1)
        else:  # counting real tokens makes padding on the left harmless
            positions = (packing.real.cumsum(1) - 1).clamp_(min=0) + start
        return self.positions(embeddings, packing.pack(positions), start + packing.length)

    def run_layers(self, x: Tensor, *context: Tensor | Scope, states: list[Tensor] | None = None) -> Tensor:
        """Run every layer; `states` collects the input and each layer's output."""
        for layer in self.layers:
            if states is not None:
                states.append(x)
            x = layer(x, *context)
        if states is not None:
            states.append(x)
        return x


class Encoder(Stack):
    main_input_name = "input_ids"

    def __init__(self, config: VanillaTransformerConfig) -> None:
        super().__init__(config, [EncoderLayer(config, index) for index in range(config.encoder_layers)])

    def encode_rows(self, input_ids: Tensor, packing: Packing) -> Tensor:
        return self.run_layers(self.embed(input_ids, packing), BatchScope(packing, visible=packing.real))

    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        output_attentions: bool | None = None,
        output_hidden_states: bool | None = None,
        return_dict: bool | None = None,
        **_: Any,
    ) -> BaseModelOutput | tuple[Any, ...]:
        """Hidden states are (batch, length, d_model), with zeros in the padding."""
        inputs = input_ids if inputs_embeds is None else inputs_embeds
        if inputs is None:
            raise ValueError("The encoder needs input_ids or inputs_embeds.")
        packing = pack_source(inputs, attention_mask)
        scope = BatchScope(packing, visible=packing.real, record=self.wants("output_attentions", output_attentions))
        states: list[Tensor] | None = [] if self.wants("output_hidden_states", output_hidden_states) else None
        memory = self.run_layers(self.embed(inputs, packing), scope, states=states)
        output = BaseModelOutput(
            last_hidden_state=packing.unpack(memory),
            hidden_states=tuple(map(packing.unpack, states)) if states else None,
            attentions=tuple(scope.self_weights) if scope.self_weights else None,
        )
        return output if self.wants("return_dict", return_dict) else output.to_tuple()

    def wants(self, option: str, given: bool | None) -> bool:
        """An output option of this call, or else of the config."""
        return bool(getattr(self.config, option) if given is None else given)


class Decoder(Stack):
    """Driven by the model, which supplies the encoder's memory and a scope."""

    def __init__(self, config: VanillaTransformerConfig) -> None:
        super().__init__(config, [DecoderLayer(config, index) for index in range(config.decoder_layers)])
