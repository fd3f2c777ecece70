"""Reads the engine's shape from the settings in config.json."""

from typing import Any

from .binding import ACTIVATIONS, POSITIONS, Shape

_SIZES = ("vocab_size", "d_model", "d_ff", "num_heads", "encoder_layers", "decoder_layers", "max_learned_positions")
_LARGEST_SIZE = 2**24


def shape_of(config: Any, int8: bool) -> Shape:
    sizes = {name: getattr(config, name) for name in _SIZES}
    sizes |= {name: getattr(config, name) or config.d_model // config.num_heads for name in ("d_k", "d_v")}
    if source_vocab_size := getattr(config, "source_vocab_size", None):
        sizes["source_vocab_size"] = source_vocab_size
    for name, size in sizes.items():
        if type(size) is not int or not 0 < size <= _LARGEST_SIZE:
            raise ValueError(f"{name} must be a whole number from 1 to {_LARGEST_SIZE:,}, but is {size!r}.")
    return Shape(
        **sizes,
        positions=POSITIONS.index(config.position_encoding),
        activation=ACTIVATIONS.index(config.activation, 1),
        attention_scale=sizes["d_k"] ** -0.5 if config.scale_attention else 1,
        embedding_scale=config.d_model**0.5 if config.scale_embedding else 1,
        layer_norm_eps=config.layer_norm_eps,
        normalize_before=config.normalize_before,
        output_bias=config.output_bias,
        int8=int8,
    )
