"""What every architecture shares: one embedding matrix, the loss, `generate()` and the way to the Hub."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import GenerationConfig, GenerationMixin, PreTrainedModel

from .generation import DEFAULT_MAX_LENGTH, Request, as_sequences
from .kernels import packing_weights_once
from .loss import IGNORED_LABEL
from .packing import Packing, pack_source
from .pipeline_translation import TranslationPipeline  # noqa: F401  (saving copies only imported files)
from .search import Hypothesis, Stepper, beam_search
from .translation_config import TranslationConfig


class TranslationModel(PreTrainedModel, GenerationMixin):
    """A subclass has an `encoder` and a `decoder`, each with `embed_tokens`, and an `lm_head`."""

    config: TranslationConfig
    _tied_weights_keys = {
        "decoder.embed_tokens.weight": "encoder.embed_tokens.weight",
        "lm_head.weight": "encoder.embed_tokens.weight",
    }
    _takes_stock_cache = False

    def __init__(self, config: TranslationConfig) -> None:
        config.check()  # from_pretrained sets overrides after the config is built
        super().__init__(config)
        self.generation_config.max_length = DEFAULT_MAX_LENGTH

    def _logit_factors(
        self, input_ids: Tensor, labels: Tensor, source: Packing, target: Packing, scope: Any
    ) -> tuple[Tensor, Tensor]:
        """The trainer's `forward`. It stops short of the logits, which are `rows @ weight.T`."""
        raise NotImplementedError

    def _start_decoding(self, input_ids: Tensor, source: Packing, beam_size: int) -> Stepper:
        """Encodes the sources."""
        raise NotImplementedError

    def get_encoder(self, modality: str | None = None) -> Any:
        return self.encoder

    def get_input_embeddings(self) -> nn.Embedding:
        return self.encoder.embed_tokens

    def set_input_embeddings(self, value: nn.Embedding) -> None:
        self.encoder.embed_tokens = self.decoder.embed_tokens = value

    def prepare_decoder_input_ids_from_labels(self, labels: Tensor) -> Tensor:
        """The labels shifted right: the start token, then all but the last."""
        shifted = F.pad(labels[:, :-1], (1, 0), value=self.config.decoder_start_token_id)
        return shifted.masked_fill(shifted == IGNORED_LABEL, self.config.pad_token_id)

    def _decoder_inputs(self, inputs: Tensor | None, labels: Tensor | None) -> Tensor | None:
        """None if only the encoder is wanted, as by `pipeline("feature-extraction")`."""
        if inputs is None and labels is None and self.training:
            raise ValueError(
                "The decoder has no input: pass labels or decoder_input_ids. With Trainer's label smoothing, "
                "use DataCollatorForSeq2Seq(tokenizer, model), which makes decoder_input_ids."
            )
        if inputs is not None and labels is not None and inputs.shape[:2] != labels.shape:
            raise ValueError(f"labels has the shape {tuple(labels.shape)}, the decoder's input {tuple(inputs.shape)}.")
        return self.prepare_decoder_input_ids_from_labels(labels) if inputs is None and labels is not None else inputs

    def _loss(self, logits: Tensor, labels: Tensor | None, target: Packing, divisor: Tensor | int | None) -> Any:
        """`logits` are the rows of `target`. Left out, the divisor is the number of labels."""
        if labels is None:
            return None
        row_labels = target.pack(labels.to(logits.device), filler=IGNORED_LABEL)
        loss = F.cross_entropy(logits.to(torch.promote_types(logits.dtype, torch.float32)), row_labels, reduction="sum")
        return loss / ((row_labels != IGNORED_LABEL).sum().clamp(min=1) if divisor is None else divisor)

    @torch.no_grad()
    def generate(
        self, inputs: Tensor | None = None, generation_config: GenerationConfig | None = None, **kwargs: Any
    ) -> Any:
        """Greedy and beam search run in `search.py`; any other setting goes to the stock `generate()`.

        Unless the caller sets a limit, output stops at a bound tied to the length of its source.
        """
        # The stock scripts pass None for "unset", and Seq2SeqTrainer passes the labels along.
        kwargs = {name: value for name, value in kwargs.items() if value is not None and name != "labels"}
        input_ids = kwargs.pop("input_ids", inputs)
        attention_mask = kwargs.pop("attention_mask", None)
        if attention_mask is None and input_ids is not None:
            attention_mask = input_ids != self.config.pad_token_id
        request = Request.resolve(self.generation_config, generation_config, kwargs)
        if input_ids is not None and not request.uncovered():
            results = self._search(input_ids, attention_mask, request)
            pad_token = request.settings.get("pad_token_id", self.config.pad_token_id)
            return as_sequences(results, request.search_settings(), pad_token).to(input_ids.device)

        if not request.has_length_limit and attention_mask is not None:
            prompt = kwargs["decoder_input_ids"].shape[1] if "decoder_input_ids" in kwargs else 1
            kwargs["max_length"] = prompt + max(self._bounds(attention_mask, request))
        if attention_mask is not None:
            kwargs["attention_mask"] = attention_mask
        # The saved setting is passed over, since Trainer saves use_cache=False.
        kwargs["use_cache"] = self._takes_stock_cache and request.asked.get("use_cache", True)
        return super().generate(input_ids, generation_config, **kwargs)

    def push_to_hub(self, repo_id: str, **options: Any) -> str:
        """With the package, this also uploads a model card and the tokenizer of the folder the model came from."""
        try:
            from vanilla_transformer.hub.push import push_model
        except ImportError:
            return super().push_to_hub(repo_id, **options)
        return push_model(self, repo_id, **options)

    def _bounds(self, attention_mask: Tensor, request: Request) -> list[int]:
        return request.bounds(attention_mask.sum(1).tolist(), self.config.length_ceiling)

    @torch.inference_mode()
    def _search(
        self,
        input_ids: Tensor,
        attention_mask: Tensor,
        request: Request,
        search: Callable[..., list[list[Hypothesis]]] = beam_search,
    ) -> list[list[Hypothesis]]:
        settings, bounds = request.search_settings(), self._bounds(attention_mask, request)
        if not bounds:
            return []
        source = pack_source(input_ids, attention_mask)
        if not source.real.any(1).all():  # type: ignore[union-attr]
            raise ValueError("A source is all padding; each needs at least its end token.")
        decoder = self._start_decoding(input_ids, source, settings.beam_size)
        with packing_weights_once():
            return search(decoder, bounds, settings, input_ids.device)


def pack_target(inputs: Tensor, visible: Tensor | None, labels: Tensor | None) -> Packing:
    """A decoder position matters if it is not masked and, given labels, a label is still to come."""
    real = visible
    if labels is not None:
        label_ahead = (labels != IGNORED_LABEL).flip(1).cumsum(1).flip(1) > 0
        real = label_ahead if visible is None else label_ahead & visible
    return Packing(inputs.shape[0], inputs.shape[1], real)
