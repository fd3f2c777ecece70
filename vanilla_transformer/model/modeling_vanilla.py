"""The Transformer of Vaswani et al. (2017) as a Hugging Face model."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import DynamicCache, EncoderDecoderCache
from transformers import initialization as init
from transformers.modeling_outputs import BaseModelOutput, Seq2SeqLMOutput

from .cache import CachedDecoder
from .configuration_vanilla import VanillaTransformerConfig
from .kernels import Linear
from .packing import Packing, pack_source
from .scopes import BatchScope
from .stacks import Decoder, Encoder
from .translation_model import TranslationModel, pack_target

# transformers renamed this field between 5.17 and 5.27.
_CACHE_FIELD = "cache" if "cache" in Seq2SeqLMOutput.__dataclass_fields__ else "past_key_values"


class VanillaTransformerModel(TranslationModel):
    """Encoder, decoder and output projection, with one embedding matrix for all three (section 3.4)."""

    config_class = VanillaTransformerConfig
    config: VanillaTransformerConfig
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    _no_split_modules = ["EncoderLayer", "DecoderLayer"]
    _stepper = CachedDecoder
    _takes_stock_cache = True

    def __init__(self, config: VanillaTransformerConfig) -> None:
        super().__init__(config)
        self.encoder = Encoder(config)
        self.decoder = Decoder(config)
        self.lm_head = Linear(config.d_model, config.vocab_size, bias=config.output_bias)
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
    ) -> Seq2SeqLMOutput | BaseModelOutput | tuple[Any, ...]:
        """Arguments and results are those of other Hugging Face sequence-to-sequence models.

        Padding is never computed: hidden states and logits are zero where a mask is 0, and after a
        row's last label. The loss is the mean over the labels, or their sum over `num_items_in_batch`.
        In evaluation mode, a call with nothing for the decoder gives the encoder's output.
        """
        given = decoder_input_ids if decoder_inputs_embeds is None else decoder_inputs_embeds
        if (inputs := self._decoder_inputs(given, labels)) is None:
            return self.encoder(
                input_ids, attention_mask, inputs_embeds, output_attentions, output_hidden_states, return_dict
            )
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
        visible = None if decoder_attention_mask is None else decoder_attention_mask.bool()
        target = pack_target(inputs, visible, labels) if cache is None else Packing(*inputs.shape[:2])

        scope = BatchScope(target, source, visible, cache, self.encoder.wants("output_attentions", output_attentions))
        states: list[Tensor] | None = [] if self.encoder.wants("output_hidden_states", output_hidden_states) else None
        x = self.decoder.embed(inputs, target, start=0 if cache is None else int(cache.get_seq_length()))
        x = self.decoder.run_layers(x, source.pack(encoded.last_hidden_state), scope, states=states)
        logits = self.lm_head(x)

        output = Seq2SeqLMOutput(
            loss=self._loss(logits, labels, target, num_items_in_batch),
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

    def _logit_factors(
        self, input_ids: Tensor, labels: Tensor, source: Packing, target: Packing, scope: type[BatchScope] = BatchScope
    ) -> tuple[Tensor, Tensor]:
        memory = self.encoder.run_layers(self.encoder.embed(input_ids, source), scope(source, visible=source.real))
        x = self.decoder.embed(self.prepare_decoder_input_ids_from_labels(labels), target)
        x = self.decoder.run_layers(x, memory, scope(target, source))
        if self.lm_head.bias is None:
            return x, self.lm_head.weight
        # A bias is the weight of a constant input.
        return F.pad(x, (0, 1), value=1.0), torch.cat([self.lm_head.weight, self.lm_head.bias[:, None]], dim=1)

    def _start_decoding(self, input_ids: Tensor, source: Packing, beam_size: int) -> CachedDecoder:
        return self._stepper(self.decoder, self.lm_head, self.encoder.encode_rows(input_ids, source), source, beam_size)
