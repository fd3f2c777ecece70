"""Export to CTranslate2."""

from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn
from transformers import PreTrainedTokenizerBase

from ..errors import UserError
from ..io.vocabulary import target_vocabulary
from ..model.modeling_vanilla import VanillaTransformerModel, sinusoids
from .limits import require_setting, require_standard_heads

_MAX_POSITIONS = 2048
_NEVER = -1e4  # a logit that no token overcomes, and that fp16 can hold


def _array(tensor: Tensor) -> np.ndarray:
    """A copy, since CTranslate2 quantises in place."""
    return tensor.detach().float().cpu().numpy().copy()


def _in_order(vocabulary: dict[str, int], size: int) -> list[str]:
    names = {index: token for token, index in vocabulary.items()}
    return [names.get(index, f"<unused {index}>") for index in range(size)]


def _fill_sublayer(spec: Any, linear_specs: list[Any], linears: list[nn.Linear], norm: nn.LayerNorm) -> None:
    for linear_spec, linear in zip(linear_specs, linears, strict=True):
        linear_spec.weight, linear_spec.bias = _array(linear.weight), _array(linear.bias)
    spec.layer_norm.gamma, spec.layer_norm.beta = _array(norm.weight), _array(norm.bias)


def _fill_stack(spec: Any, stack: Any) -> None:
    spec.scale_embeddings = stack.config.scale_embedding
    learned = getattr(stack.positions, "learned", None)
    table = sinusoids(_MAX_POSITIONS, stack.config.d_model) if learned is None else learned.weight
    spec.position_encodings.encodings = _array(table * (stack.config.position_encoding != "none"))
    if stack.config.normalize_before:
        _fill_sublayer(spec, [], [], stack.final_layer_norm)
    for layer_spec, layer in zip(spec.layer, stack.layers, strict=True):
        own, feed_forward = layer_spec.self_attention, layer_spec.ffn
        _fill_sublayer(
            own, own.linear, [layer.self_attn.qkv_proj, layer.self_attn.out_proj], layer.self_attn_layer_norm
        )
        linears = [layer.feed_forward.fc1, layer.feed_forward.fc2]
        _fill_sublayer(
            feed_forward, [feed_forward.linear_0, feed_forward.linear_1], linears, layer.feed_forward_layer_norm
        )
        if hasattr(layer, "source_attn"):
            linears = [layer.source_attn.q_proj, layer.source_attn.kv_proj, layer.source_attn.out_proj]
            _fill_sublayer(layer_spec.attention, layer_spec.attention.linear, linears, layer.source_attn_layer_norm)


def export_ctranslate2(
    model: VanillaTransformerModel, tokenizer: PreTrainedTokenizerBase, folder: Path, int8: bool = False
) -> None:
    try:
        from ctranslate2.specs import Activation, TransformerSpec
    except ImportError:
        raise UserError("This export needs CTranslate2: install this package with its [ctranslate2] extra.") from None
    config = model.config
    require_standard_heads(config, "CTranslate2")
    require_setting(config, "scale_attention", True, "CTranslate2")

    activation = {"relu": Activation.RELU, "silu": Activation.SWISH, "gelu": Activation.GELU}[config.activation]
    layers = (config.encoder_layers, config.decoder_layers)
    spec = TransformerSpec.from_config(
        layers, config.num_heads, pre_norm=config.normalize_before, activation=activation
    )
    _fill_stack(spec.encoder, model.encoder)
    _fill_stack(spec.decoder, model.decoder)
    spec.encoder.embeddings[0].weight = _array(model.encoder.embed_tokens.weight)
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = _array(model.lm_head.weight)
    bias = _array(model.lm_head.bias) if config.output_bias else np.zeros(config.vocab_size, np.float32)
    if banned := [word[0] for word in model.generation_config.bad_words_ids or () if len(word) == 1]:
        bias[banned] = _NEVER
    if bias.any():
        spec.decoder.projection.bias = bias
    tokens = _in_order(target_vocabulary(tokenizer), config.vocab_size)
    spec.register_source_vocabulary(_in_order(tokenizer.get_vocab(), config.source_vocab_size or config.vocab_size))
    spec.register_target_vocabulary(tokens)
    spec.config.decoder_start_token, spec.config.eos_token = tokens[config.decoder_start_token_id], tokenizer.eos_token
    spec.config.layer_norm_epsilon = config.layer_norm_eps
    spec.validate()
    spec.optimize("int8" if int8 else None)
    folder.mkdir(parents=True, exist_ok=True)
    spec.save(str(folder))
    # In a folder of its own, because AutoTokenizer would read CTranslate2's config.json as a model's.
    tokenizer.save_pretrained(folder / "tokenizer")
