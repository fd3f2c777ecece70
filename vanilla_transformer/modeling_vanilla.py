"""The Transformer of Vaswani et al. (2017) as a Hugging Face model."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import DynamicCache, EncoderDecoderCache, GenerationConfig, GenerationMixin, PreTrainedModel
from transformers import initialization as init
from transformers.modeling_outputs import BaseModelOutput, Seq2SeqLMOutput

from .cache import CachedDecoder
from .configuration_vanilla import VanillaTransformerConfig
from .generation import DEFAULT_MAX_LENGTH, Request, as_sequences
from .kernels import Linear, packing_weights_once
from .loss import IGNORED_LABEL
from .packing import Packing
from .pipeline_translation import TranslationPipeline  # noqa: F401  (saving copies only imported files)
from .scopes import BatchScope
from .search import Hypothesis, beam_search
from .stacks import Decoder, Encoder, pack_source

# transformers renamed this field between 5.17 and 5.27.
_CACHE_FIELD = "cache" if "cache" in Seq2SeqLMOutput.__dataclass_fields__ else "past_key_values"


class VanillaTransformerModel(PreTrainedModel, GenerationMixin):
    """Encoder, decoder and output projection, with one embedding matrix for all three (section 3.4)."""

    config_class = VanillaTransformerConfig
    config: VanillaTransformerConfig
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    _no_split_modules = ["EncoderLayer", "DecoderLayer"]
    _stepper = CachedDecoder
    _tied_weights_keys = {
        "decoder.embed_tokens.weight": "encoder.embed_tokens.weight",
        "lm_head.weight": "encoder.embed_tokens.weight",
    }

    def __init__(self, config: VanillaTransformerConfig) -> None:
        config.check()  # from_pretrained sets overrides after the config is built
        super().__init__(config)
        self.encoder = Encoder(config)
        self.decoder = Decoder(config)
        self.lm_head = Linear(config.d_model, config.vocab_size, bias=config.output_bias)
        self.generation_config.max_length = DEFAULT_MAX_LENGTH
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        # The paper names no initialisation. Scaled embeddings get unit variance, and sublayers start small:
        # at full size, each normalisation dilutes the residual path and learning starts slowly.
        if isinstance(module, nn.Embedding) or module is self.lm_head:
            init.normal_(module.weight, std=self.config.d_model**-0.5)
        elif isinstance(module, nn.Linear):
            init.xavier_uniform_(module.weight, gain=0.4)
        elif isinstance(module, nn.LayerNorm):
            init.ones_(module.weight)
        if getattr(module, "bias", None) is not None:
            init.zeros_(module.bias)

    def get_encoder(self, modality: str | None = None) -> Encoder:
        return self.encoder

    def get_input_embeddings(self) -> nn.Embedding:
        return self.encoder.embed_tokens

    def set_input_embeddings(self, value: nn.Embedding) -> None:
        self.encoder.embed_tokens = self.decoder.embed_tokens = value

    def prepare_decoder_input_ids_from_labels(self, labels: Tensor) -> Tensor:
        """The labels shifted right: the start token, then all but the last."""
        shifted = F.pad(labels[:, :-1], (1, 0), value=self.config.decoder_start_token_id)
        return shifted.masked_fill(shifted == IGNORED_LABEL, self.config.pad_token_id)

    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        decoder_input_ids: Tensor | None = None,
        decoder_attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        *,
        encoder_outputs: BaseModelOutput | tuple[Tensor, ...] | None = None,
        inputs_embeds: Tensor | None = None,
        decoder_inputs_embeds: Tensor | None = None,
        cache: EncoderDecoderCache | None = None,
        past_key_values: EncoderDecoderCache | None = None,
        use_cache: bool | None = None,
        output_attentions: bool | None = None,
        output_hidden_states: bool | None = None,
        return_dict: bool | None = None,
        num_items_in_batch: Tensor | int | None = None,
        **kwargs: Any,
    ) -> Seq2SeqLMOutput | tuple[Any, ...]:
        """Arguments and results are those of other Hugging Face sequence-to-sequence models.

        Padding is never computed: hidden states and logits are zero where a mask is 0, and after a
        row's last label. The loss is the mean over the labels, or their sum over `num_items_in_batch`.
        """
        if encoder_outputs is None:
            encoder_outputs = self.encoder(
                input_ids, attention_mask, inputs_embeds, output_attentions, output_hidden_states, return_dict=True
            )
        encoded: BaseModelOutput = encoder_outputs
        if not isinstance(encoded, BaseModelOutput):
            encoded = BaseModelOutput(*encoded)
        source = pack_source(encoded.last_hidden_state, attention_mask)

        cache = past_key_values if cache is None else cache
        if cache is None and use_cache and not (self.training and self.is_gradient_checkpointing):
            cache = EncoderDecoderCache(DynamicCache(), DynamicCache())
        inputs = self._decoder_inputs(decoder_input_ids, decoder_inputs_embeds, labels)
        visible = None if decoder_attention_mask is None else decoder_attention_mask.bool()
        target = _pack_target(inputs, visible, labels) if cache is None else Packing(*inputs.shape[:2])

        scope = BatchScope(target, source, visible, cache, self.encoder.wants("output_attentions", output_attentions))
        states: list[Tensor] | None = [] if self.encoder.wants("output_hidden_states", output_hidden_states) else None
        x = self.decoder.embed(inputs, target, start=0 if cache is None else int(cache.get_seq_length()))
        x = self.decoder.run_layers(x, source.pack(encoded.last_hidden_state), scope, states=states)
        logits = self.lm_head(x)

        loss = None
        if labels is not None:
            row_labels = target.pack(labels.to(logits.device), filler=IGNORED_LABEL)
            exact_logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
            count = (row_labels != IGNORED_LABEL).sum().clamp(min=1)
            loss = F.cross_entropy(exact_logits, row_labels, reduction="sum")
            loss = loss / (count if num_items_in_batch is None else num_items_in_batch)
        output = Seq2SeqLMOutput(
            loss=loss,
            logits=target.unpack(logits),
            decoder_hidden_states=tuple(map(target.unpack, states)) if states else None,
            decoder_attentions=tuple(scope.self_weights) if scope.self_weights else None,
            cross_attentions=tuple(scope.source_weights) if scope.source_weights else None,
            encoder_last_hidden_state=encoded.last_hidden_state,
            encoder_hidden_states=encoded.hidden_states,
            encoder_attentions=encoded.attentions,
            **{_CACHE_FIELD: cache},
        )
        return output if self.encoder.wants("return_dict", return_dict) else output.to_tuple()

    def _decoder_inputs(self, ids: Tensor | None, embeddings: Tensor | None, labels: Tensor | None) -> Tensor:
        inputs = ids if embeddings is None else embeddings
        if inputs is None and labels is None:
            raise ValueError(
                "The decoder has no input: pass labels or decoder_input_ids. With Trainer's label smoothing, "
                "use DataCollatorForSeq2Seq(tokenizer, model), which makes decoder_input_ids."
            )
        if inputs is not None and labels is not None and inputs.shape[:2] != labels.shape:
            raise ValueError(f"labels has the shape {tuple(labels.shape)}, the decoder's input {tuple(inputs.shape)}.")
        return self.prepare_decoder_input_ids_from_labels(labels) if inputs is None else inputs  # type: ignore[arg-type]

    def _logit_factors(
        self, input_ids: Tensor, labels: Tensor, source: Packing, target: Packing, scope: type[BatchScope] = BatchScope
    ) -> tuple[Tensor, Tensor]:
        """The trainer's `forward`. It stops short of the logits, which are `rows @ weight.T`."""
        memory = self.encoder.run_layers(self.encoder.embed(input_ids, source), scope(source, visible=source.real))
        x = self.decoder.embed(self.prepare_decoder_input_ids_from_labels(labels), target)
        x = self.decoder.run_layers(x, memory, scope(target, source))
        if self.lm_head.bias is None:
            return x, self.lm_head.weight
        # A bias is the weight of a constant input.
        return F.pad(x, (0, 1), value=1.0), torch.cat([self.lm_head.weight, self.lm_head.bias[:, None]], dim=1)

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
        kwargs["use_cache"] = request.asked.get("use_cache", True)  # Trainer saves use_cache=False
        return super().generate(input_ids, generation_config, **kwargs)

    def push_to_hub(self, repo_id: str, **options: Any) -> str:
        """With the package, this also uploads a model card and the tokenizer of the folder the model came from."""
        try:
            from vanilla_transformer.hub.push import push_model
        except ImportError:
            return super().push_to_hub(repo_id, **options)
        return push_model(self, repo_id, **options)

    def _bounds(self, attention_mask: Tensor, request: Request) -> list[int]:
        ceiling = self.config.max_learned_positions if self.config.position_encoding == "learned" else None
        return request.bounds(attention_mask.sum(1).tolist(), ceiling)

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
        memory = self.encoder.encode_rows(input_ids, source)
        decoder = self._stepper(self.decoder, self.lm_head, memory, source, settings.beam_size)
        with packing_weights_once():
            return search(decoder, bounds, settings, input_ids.device)


def _pack_target(inputs: Tensor, visible: Tensor | None, labels: Tensor | None) -> Packing:
    """A decoder position matters if it is not masked and, given labels, a label is still to come."""
    real = visible
    if labels is not None:
        label_ahead = (labels != IGNORED_LABEL).flip(1).cumsum(1).flip(1) > 0
        real = label_ahead if visible is None else label_ahead & visible
    return Packing(inputs.shape[0], inputs.shape[1], real)
