"""Export to `MarianMTModel`, which has the same architecture with its sinusoids in another order."""

import copy
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor
from transformers import MarianConfig, MarianMTModel, PreTrainedTokenizerBase

from ..modeling_vanilla import VanillaTransformerModel
from .limits import require_setting, require_standard_heads

_MAX_POSITIONS = 1024
# Our module in a layer -> the Marian modules stacked in it, and whether it writes the model dimension or reads it.
_MODULES = {
    "self_attn.qkv_proj": (("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"), False),
    "self_attn.out_proj": (("self_attn.out_proj",), True),
    "self_attn_layer_norm": (("self_attn_layer_norm",), True),
    "source_attn.q_proj": (("encoder_attn.q_proj",), False),
    "source_attn.kv_proj": (("encoder_attn.k_proj", "encoder_attn.v_proj"), False),
    "source_attn.out_proj": (("encoder_attn.out_proj",), True),
    "source_attn_layer_norm": (("encoder_attn_layer_norm",), True),
    "feed_forward.fc1": (("fc1",), False),
    "feed_forward.fc2": (("fc2",), True),
    "feed_forward_layer_norm": (("final_layer_norm",), True),
}


def _marian_weights(model: VanillaTransformerModel) -> Iterator[tuple[str, Tensor]]:
    # Marian has all sines, then all cosines. Reordering the model dimension everywhere makes up for that.
    order = torch.arange(model.config.d_model).view(-1, 2).t().flatten()
    for name in ("model.shared", "model.encoder.embed_tokens", "model.decoder.embed_tokens", "lm_head"):
        yield f"{name}.weight", model.lm_head.weight[:, order]
    for name, tensor in model.named_parameters():
        if ".layers." not in name:
            continue
        stack, _, layer, *module, kind = name.split(".")
        parts, writes = _MODULES[".".join(module)]
        if writes:
            tensor = tensor[order]
        elif kind == "weight":
            tensor = tensor[:, order]
        for part, chunk in zip(parts, tensor.chunk(len(parts)), strict=True):
            yield f"model.{stack}.layers.{layer}.{part}.{kind}", chunk


@torch.no_grad()
def to_marian(model: VanillaTransformerModel) -> MarianMTModel:
    config = model.config
    require_standard_heads(config, "Marian")
    for name, value in (("position_encoding", "sinusoidal"), ("scale_attention", True), ("layer_norm_eps", 1e-5)):
        require_setting(config, name, value, "Marian")
    shared = ["vocab_size", "d_model", "encoder_layers", "decoder_layers", "dropout", "attention_dropout"]
    shared += ["activation_dropout", "pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"]
    marian = MarianMTModel(
        MarianConfig(
            **{name: getattr(config, name) for name in shared},
            encoder_ffn_dim=config.d_ff,
            decoder_ffn_dim=config.d_ff,
            encoder_attention_heads=config.num_heads,
            decoder_attention_heads=config.num_heads,
            max_position_embeddings=_MAX_POSITIONS,
            activation_function="relu",
            scale_embedding=True,
            forced_eos_token_id=None,
        )
    )
    for name, tensor in _marian_weights(model):
        marian.get_parameter(name).copy_(tensor)
    marian.generation_config = copy.deepcopy(model.generation_config)
    return marian.train(model.training)


def export_marian(model: VanillaTransformerModel, tokenizer: PreTrainedTokenizerBase, folder: Path) -> None:
    to_marian(model).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
