"""What the recurrent and convolutional baselines share. Each of them supplies only an encoder and a decoder."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers.modeling_outputs import Seq2SeqLMOutput
from transformers.utils import ModelOutput

from .huggingface_calls import model_call, real_positions
from .translation_config import TranslationConfig
from .translation_model import TranslationModel

# All that a decoder remembers of the tokens so far. Each tensor starts with the number of hypotheses.
State = list[Tensor]


@dataclass
class EncoderOutput(ModelOutput):
    """Both are (batch, length, width), with zeros in the padding. `values` is what attention hands on."""

    last_hidden_state: Tensor
    values: Tensor | None = None


class Memory(NamedTuple):
    """The source as a decoder sees it, stored once for each sentence. `real` is False in the padding."""

    keys: Tensor
    values: Tensor
    real: Tensor

    def attend(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """(sentences * beams, steps, width) -> the weighted values, and the weights, in the same layout."""
        scores = queries.reshape(len(self.keys), -1, queries.shape[2]) @ self.keys.mT
        weights = scores.masked_fill(~self.real[:, None], torch.finfo(scores.dtype).min).softmax(2)
        return (weights @ self.values).view(*queries.shape[:2], -1), weights.view(*queries.shape[:2], -1)


def reordered(x: Tensor, order: Tensor) -> Tensor:
    """Row b of the result holds the positions `order[b]` of row b of `x`."""
    places = order + x.shape[1] * torch.arange(len(x), device=x.device)[:, None]
    return x.flatten(0, 1).index_select(0, places.flatten()).view(x.shape)


def _real_first(real: Tensor) -> tuple[Tensor, Tensor]:
    """The order that moves all padding to the right, and the order that undoes it."""
    order = (~real).argsort(dim=1, stable=True)
    return order, order.argsort(1)


class BaselineEncoder(nn.Module):
    main_input_name = "input_ids"

    def __init__(self, config: TranslationConfig) -> None:
        super().__init__()
        self.embed_tokens = nn.Embedding(config.vocab_size, config.d_model)
        self.dropout = nn.Dropout(config.dropout)

    def encode(self, input_ids: Tensor, real: Tensor) -> list[Tensor]:
        """The fields of `EncoderOutput`, for rows whose padding is on the right."""
        raise NotImplementedError

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        output_hidden_states: bool | None = None,
        **_: Any,
    ) -> EncoderOutput:
        if input_ids is None or input_ids.is_floating_point() or output_hidden_states:
            raise ValueError("The baselines need input_ids, and do not take inputs_embeds or output_hidden_states.")
        real = real_positions(input_ids, attention_mask)
        order, back = _real_first(real)
        fields = self.encode(input_ids.gather(1, order), real.gather(1, order))
        return EncoderOutput(*(reordered(field, back) * real[:, :, None] for field in fields))


class BaselineDecoder(nn.Module):
    """`forward(tokens, memory, state)` reads any number of tokens more, (hypotheses, steps).

    It gives the vectors that predict the next tokens, (hypotheses, steps, d_model), the new state, and the
    weights of each attention, (hypotheses, steps, source).
    """

    def __init__(self, config: TranslationConfig) -> None:
        super().__init__()
        self.embed_tokens = nn.Embedding(config.vocab_size, config.d_model)
        self.dropout = nn.Dropout(config.dropout)

    def start(self, encoded: EncoderOutput, real: Tensor) -> tuple[Memory, State]:
        raise NotImplementedError


class BaselineStepper:
    """The `Stepper` of both baselines. A beam inherits by copying its parent's state, which is small."""

    def __init__(self, decoder: BaselineDecoder, lm_head: nn.Module, memory: Memory, state: State) -> None:
        self.decoder, self.lm_head, self.memory, self.state = decoder, lm_head, memory, state

    def _by_sentence(self) -> State:
        return [part.unflatten(0, (len(self.memory.real), -1)) for part in self.state]

    def step(self, tokens: Tensor, parents: Tensor) -> Tensor:
        sentences = torch.arange(len(tokens), device=tokens.device)[:, None]
        inherited = [part[sentences, parents].flatten(0, 1) for part in self._by_sentence()]
        x, self.state, _ = self.decoder(tokens.reshape(-1, 1), self.memory, inherited)
        return self.lm_head(x)[:, 0].unflatten(0, tokens.shape)

    def keep(self, sentences: list[int]) -> None:
        self.state = [part[sentences].flatten(0, 1) for part in self._by_sentence()]
        self.memory = Memory(*(part[sentences] for part in self.memory))


class BaselineModel(TranslationModel):
    def __init__(self, config: TranslationConfig, encoder: type, decoder: type) -> None:
        super().__init__(config)
        self.encoder, self.decoder = encoder(config), decoder(config)
        self.lm_head = nn.Linear(config.d_model, config.vocab_size, bias=False)
        self.post_init()

    @model_call
    def forward(
        self,
        input_ids: Tensor,
        real: Tensor,
        tokens: Tensor,
        visible: Tensor,
        labels: Tensor | None,
        smoothing: float,
        encoded: EncoderOutput | None,
        _: None,
    ) -> Seq2SeqLMOutput:
        """As the Transformer's, without a cache. Each of `cross_attentions` has one head."""
        encoded, (order, back) = encoded or self.encoder(input_ids, real), _real_first(visible)
        x, _state, attentions = self.decoder(tokens.gather(1, order), *self.decoder.start(encoded, real))
        logits = self.lm_head(reordered(x, back))
        return Seq2SeqLMOutput(
            loss=None if labels is None else self.summed_loss(logits, labels, smoothing),
            logits=logits,
            cross_attentions=tuple(reordered(weights, back)[:, None] for weights in attentions) or None,
            encoder_last_hidden_state=encoded.last_hidden_state,
        )

    def can_cache(self) -> bool:
        return False

    def _start_decoding(self, input_ids: Tensor, real: Tensor) -> BaselineStepper:
        return BaselineStepper(self.decoder, self.lm_head, *self.decoder.start(self.encoder(input_ids, real), real))
