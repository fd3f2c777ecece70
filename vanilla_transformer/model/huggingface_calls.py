"""Gives a plain `forward` the optional arguments and results that Hugging Face's tools expect."""

import re
import threading
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers import DynamicCache, EncoderDecoderCache
from transformers.modeling_outputs import BaseModelOutput, Seq2SeqLMOutput

IGNORED_LABEL = -100
# transformers renamed this field between 5.17 and 5.27.
_CACHE_FIELD = "cache" if "cache" in Seq2SeqLMOutput.__dataclass_fields__ else "past_key_values"
_PASSED_ALONG = {"loss_only", "cache_position"}  # by our trainer, and by generate()
# The modules of a stack whose outputs a caller can ask for.
_RECORDED = {
    "self": r".*self_attn\..*softmax",
    "cross": r".*source_attn\..*softmax",
    "states": r"dropout|layers\.\d+",
    "last": r"final_layer_norm",
}


class Call(NamedTuple):
    """The arguments of a model's plain `forward`, with nothing left to work out."""

    source: Any
    source_real: Tensor
    target: Tensor
    target_real: Tensor
    labels: Tensor | None
    label_smoothing: float
    encoder_outputs: Any
    cache: EncoderDecoderCache | None


def new_cache() -> EncoderDecoderCache:
    return EncoderDecoderCache(DynamicCache(), DynamicCache())


def computed_once(
    project: Callable[[Tensor], Sequence[Tensor]], memory: Tensor, cache: EncoderDecoderCache | None, layer: int
) -> Sequence[Tensor]:
    """The source's keys and values, which are the same at every step."""
    if cache is None:
        return project(memory)
    if not cache.is_updated.get(layer):
        cache.cross_attention_cache.update(*project(memory), layer)
        cache.is_updated[layer] = True
    stored = cache.cross_attention_cache.layers[layer]
    return stored.keys, stored.values


def real_positions(inputs: Tensor, mask: Tensor | None, earlier: int = 0) -> Tensor:
    """(batch, earlier + length), False in the padding. `inputs` starts with (batch, length)."""
    shape = inputs.shape[0], earlier + inputs.shape[1]
    if mask is None:
        return torch.ones(shape, dtype=torch.bool, device=inputs.device)
    if mask.shape != shape:
        raise ValueError(f"An attention_mask has the shape {tuple(mask.shape)}, but its tokens have {shape}.")
    return mask.bool()


def without_padding(x: Tensor, real: Tensor) -> Tensor:
    """Zeros in the padding of ids or of vectors. With a cache, `x` has only the last positions of `real`."""
    real = real[:, real.shape[1] - x.shape[1] :].to(x.device)
    return x.where(real if x.dim() == 2 else real[:, :, None], 0)


def _warn_of_unused(keywords: dict[str, Any]) -> None:
    for name, value in keywords.items():
        if value is not None and name not in _PASSED_ALONG:
            warnings.warn(f"This model has no argument {name!r}, so it is ignored.", stacklevel=5)


def _settled(config: Any, *given: bool | None) -> list[bool]:
    """The three output options of a call, or else of the config."""
    saved = config.output_attentions, config.output_hidden_states, config.return_dict
    return [bool(default if option is None else option) for option, default in zip(given, saved, strict=True)]


def _recorded(run: Callable[[], Any], stack: nn.Module, real: Tensor, attentions: bool, states: bool) -> tuple:
    """The result of `run`, then the stack's self-attention weights, cross-attention weights and hidden states.

    Forward hooks collect them, so that the layers need not hand them on.
    """
    if not (attentions or states):
        return run(), None, None, None
    found: dict[str, list[Tensor]] = {kind: [] for kind in _RECORDED}
    thread = threading.get_ident()  # others may be running the same model

    def collect(outputs: list[Tensor]) -> Callable[..., None]:
        return lambda _, __, output: outputs.append(output) if threading.get_ident() == thread else None

    with ExitStack() as hooks:
        for kind in ("self", "cross") * attentions + ("states", "last") * states:
            for name, module in stack.named_modules():
                if re.fullmatch(_RECORDED[kind], name):
                    hooks.enter_context(module.register_forward_hook(collect(found[kind])))
        result = run()
    layers = sum(name.endswith(("self_attn", "source_attn")) for name, _ in stack.named_modules())
    if attentions and len(found["self"] + found["cross"]) < layers:
        warnings.warn("An attention module never called its `softmax`, so its weights are left out.", stacklevel=2)
    if last := found.pop("last"):  # as in other models, the last state is the stack's output
        found["states"][-1:] = last
    found["states"] = [without_padding(state, real) for state in found["states"]]
    return result, *(tuple(outputs) or None for outputs in found.values())


def encoder_call(plain: Callable[..., BaseModelOutput]) -> Callable[..., Any]:
    def forward(
        self: Any,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        output_attentions: bool | None = None,
        output_hidden_states: bool | None = None,
        return_dict: bool | None = None,
        **kwargs: Any,
    ) -> BaseModelOutput | tuple[Any, ...]:
        """Hidden states are (batch, length, d_model), with zeros in the padding."""
        _warn_of_unused(kwargs)
        inputs = input_ids if inputs_embeds is None else inputs_embeds
        if inputs is None:
            raise ValueError("The encoder needs input_ids or inputs_embeds.")
        real = real_positions(inputs, attention_mask)
        *wanted, as_dict = _settled(self.config, output_attentions, output_hidden_states, return_dict)
        output, attentions, _cross, states = _recorded(
            lambda: plain(self, without_padding(inputs, real), real), self, real, *wanted
        )
        output = BaseModelOutput(without_padding(output.last_hidden_state, real), states, attentions)
        return output if as_dict else output.to_tuple()

    return forward


def model_call(plain: Callable[..., Seq2SeqLMOutput]) -> Callable[..., Any]:
    def forward(
        self: Any,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        decoder_input_ids: Tensor | None = None,
        decoder_attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        *,
        encoder_outputs: Any = None,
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
    ) -> Any:
        """Arguments and results are those of other Hugging Face sequence-to-sequence models.

        Hidden states and logits are zero where a mask is 0, and after a row's last label. The loss is the mean over
        the labels, or their sum over `num_items_in_batch`. In evaluation mode, a call with nothing for the decoder
        gives the encoder's output. `label_smoothing` smooths the loss.
        """
        label_smoothing = kwargs.pop("label_smoothing", 0.0)  # Trainer takes any parameter so named for labels
        _warn_of_unused(kwargs)
        *wanted, as_dict = _settled(self.config, output_attentions, output_hidden_states, return_dict)
        source: Any = input_ids if inputs_embeds is None else inputs_embeds
        target = _decoder_inputs(
            self, decoder_input_ids if decoder_inputs_embeds is None else decoder_inputs_embeds, labels
        )
        options = {"output_attentions": wanted[0], "output_hidden_states": wanted[1]}
        if target is None:
            return self.encoder(source, attention_mask, **options, return_dict=as_dict)
        if encoder_outputs is None and (source is None or any(wanted)):
            encoder_outputs = self.encoder(source, attention_mask, **options, return_dict=True)
        elif isinstance(encoder_outputs, tuple | list):
            encoder_outputs = BaseModelOutput(*encoder_outputs)
        source_real = real_positions(source if encoder_outputs is None else encoder_outputs[0], attention_mask)

        cache = past_key_values if cache is None else cache
        if cache is None and use_cache and self.can_cache() and not (self.training and self.is_gradient_checkpointing):
            cache = new_cache()
        real = real_positions(target, decoder_attention_mask, 0 if cache is None else int(cache.get_seq_length()))
        if labels is not None and cache is None:
            real = real & ((labels != IGNORED_LABEL).flip(1).cumsum(1).flip(1) > 0)  # a label is still to come
            labels = labels.where(real, IGNORED_LABEL)

        call = Call(
            source, source_real, without_padding(target, real), real, labels, label_smoothing, encoder_outputs, cache
        )
        output, attentions, cross, states = _recorded(
            lambda: self.runner.forward(plain, self, call, **kwargs), self.decoder, real, *wanted
        )
        if labels is not None and num_items_in_batch is None:
            num_items_in_batch = (labels != IGNORED_LABEL).sum().clamp(min=1)
        output = Seq2SeqLMOutput(
            loss=None if labels is None else output.loss / num_items_in_batch,
            logits=output.logits,
            decoder_hidden_states=states,
            decoder_attentions=attentions,
            cross_attentions=(cross or output.cross_attentions) if wanted[0] else None,
            encoder_last_hidden_state=output.encoder_last_hidden_state,
            encoder_hidden_states=getattr(encoder_outputs, "hidden_states", None),
            encoder_attentions=getattr(encoder_outputs, "attentions", None),
            **{_CACHE_FIELD: cache},
        )
        return output if as_dict else output.to_tuple()

    return forward


def _decoder_inputs(model: Any, inputs: Tensor | None, labels: Tensor | None) -> Tensor | None:
    """None if only the encoder is wanted, as by `pipeline("feature-extraction")`."""
    if inputs is None and labels is None and model.training:
        raise ValueError(
            "The decoder has no input: pass labels or decoder_input_ids. With Trainer's label smoothing, "
            "use DataCollatorForSeq2Seq(tokenizer, model), which makes decoder_input_ids."
        )
    if inputs is not None and labels is not None and inputs.shape[:2] != labels.shape:
        raise ValueError(f"labels has the shape {tuple(labels.shape)}, the decoder's input {tuple(inputs.shape)}.")
    return model.prepare_decoder_input_ids_from_labels(labels) if inputs is None and labels is not None else inputs
