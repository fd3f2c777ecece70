"""To and from `MarianMTModel`, which has the same architecture with its sinusoids in another order."""

import copy
import re
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor
from transformers import MarianConfig, MarianMTModel, PreTrainedTokenizerBase

from ..errors import UserError
from ..hub.card import as_code, model_card, public_name, write_card
from ..hub.loading import load_model
from ..io.directions import ANY_LANGUAGE
from ..io.languages import best_matches, is_language
from ..model.configuration_vanilla import VanillaTransformerConfig
from ..model.modeling_vanilla import VanillaTransformerModel
from ..model.translation_model import share_weights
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


_SHARED_SETTINGS = (
    *("d_model", "encoder_layers", "decoder_layers", "scale_embedding"),
    *("dropout", "attention_dropout", "activation_dropout"),
    *("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"),
)


def _counterparts(model: VanillaTransformerModel, marian: MarianMTModel) -> Iterator[tuple[Tensor, Tensor, int]]:
    """Each of our tensors, the Marian tensor with the same values, and their axis of size d_model, or else -1."""
    yield model.encoder.embed_tokens.weight, marian.model.encoder.embed_tokens.weight, 1
    yield model.decoder.embed_tokens.weight, marian.model.decoder.embed_tokens.weight, 1
    if model.lm_head.bias is not None:
        yield model.lm_head.bias, marian.final_logits_bias[0], -1
    for name, tensor in model.named_parameters():
        if ".layers." in name:
            stack, _, layer, *module, kind = name.split(".")
            parts, writes = _MODULES[".".join(module)]
            axis = 0 if writes else 1 if kind == "weight" else -1
            for part, chunk in zip(parts, tensor.chunk(len(parts)), strict=True):
                yield chunk, marian.get_parameter(f"model.{stack}.layers.{layer}.{part}.{kind}"), axis


def _sines_first(d_model: int) -> Tensor:
    """Marian has all sines, then all cosines. Reordering the model dimension everywhere makes up for that."""
    return torch.arange(d_model).view(-1, 2).t().flatten()


def marian_config(config: VanillaTransformerConfig) -> MarianConfig:
    return MarianConfig(
        **{name: getattr(config, name) for name in _SHARED_SETTINGS},
        vocab_size=config.source_vocab_size or config.vocab_size,
        decoder_vocab_size=config.vocab_size,
        share_encoder_decoder_embeddings=not config.source_vocab_size,
        encoder_ffn_dim=config.d_ff,
        decoder_ffn_dim=config.d_ff,
        encoder_attention_heads=config.num_heads,
        decoder_attention_heads=config.num_heads,
        max_position_embeddings=config.length_ceiling or _MAX_POSITIONS,
        activation_function=config.activation,
        forced_eos_token_id=None,
    )


@torch.no_grad()
def to_marian(model: VanillaTransformerModel) -> MarianMTModel:
    config = model.config
    require_standard_heads(config, "Marian")
    fixed = {
        "position_encoding": "sinusoidal",
        "scale_attention": True,
        "normalize_before": False,
        "layer_norm_eps": 1e-5,
    }
    for name, value in fixed.items():
        require_setting(config, name, value, "Marian")
    marian = MarianMTModel(marian_config(config))
    order = _sines_first(config.d_model)
    for ours, theirs, axis in _counterparts(model, marian):
        theirs.copy_(ours if axis < 0 else ours.index_select(axis, order))
    marian.generation_config = copy.deepcopy(model.generation_config)
    return marian.train(model.training)


@torch.no_grad()
def from_marian(marian: MarianMTModel) -> VanillaTransformerModel:
    config = marian.config
    sources, targets = (stack.embed_tokens.weight for stack in (marian.model.encoder, marian.model.decoder))
    required = {"decoder_ffn_dim": config.encoder_ffn_dim, "decoder_attention_heads": config.encoder_attention_heads}
    for name, value in required.items():
        if getattr(config, name) != value:
            raise UserError(f"Cannot import a Marian model with {name} = {getattr(config, name)!r}, only {value!r}.")
    try:
        settings = VanillaTransformerConfig(
            **{name: getattr(config, name) for name in _SHARED_SETTINGS},
            vocab_size=len(targets),
            source_vocab_size=None if torch.equal(sources, targets) else len(sources),
            d_ff=config.encoder_ffn_dim,
            num_heads=config.encoder_attention_heads,
            activation={"swish": "silu"}.get(config.activation_function, config.activation_function),
            output_bias=bool(marian.final_logits_bias.any()),
        )
    except ValueError as error:
        raise UserError(f"Cannot import this Marian model: {error}") from None
    model, order = VanillaTransformerModel(settings), _sines_first(config.d_model).argsort()
    for ours, theirs, axis in _counterparts(model, marian):
        ours.copy_(theirs if axis < 0 else theirs.index_select(axis, order))
    generation = model.generation_config = copy.deepcopy(marian.generation_config)
    generation.max_length = generation.max_length or config.max_position_embeddings
    if (generation.num_beams or 1) > 1 and generation.length_penalty is None:
        generation.length_penalty = 1.0  # Marian's default; ours is 0.6
    _require_same_logits(model.eval(), marian.eval())
    return model


def _require_same_logits(model: VanillaTransformerModel, marian: MarianMTModel) -> None:
    """The tolerance allows for sinusoids that were stored in half precision."""
    ids = torch.arange(16)[None] % min(marian.config.vocab_size, model.config.vocab_size)
    ours, theirs = (one(input_ids=ids, decoder_input_ids=ids).logits for one in (model, marian))
    if not (ours - theirs).norm() <= 0.02 * (theirs - marian.final_logits_bias).norm():
        raise UserError(
            "Cannot import this Marian model: its results would change. Its output layer must be its target "
            "embeddings (tie_word_embeddings), and its positions the sinusoids."
        )


def export_marian(model: VanillaTransformerModel, tokenizer: PreTrainedTokenizerBase, folder: Path) -> None:
    to_marian(model).save_pretrained(folder)
    share_weights(folder)
    tokenizer.save_pretrained(folder)


def _set_languages(
    config: VanillaTransformerConfig,
    tokenizer: PreTrainedTokenizerBase,
    source_lang: str | None,
    target_lang: str | None,
) -> None:
    """OPUS-MT labels a side with a language, a family, or a list such as fr+es. Each of several targets has a tag."""
    config.source_lang = source_lang or getattr(tokenizer, "source_lang", None)
    config.target_lang = target_lang or getattr(tokenizer, "target_lang", None)
    sources = (config.source_lang or ANY_LANGUAGE).split("+")
    targets = [token[2:-2] for token in tokenizer.get_vocab() if re.fullmatch(r">>[\w-]+<<", token)]
    if len(targets) > 1:
        usual = (
            best_matches(targets, config.target_lang) if config.target_lang and "+" not in config.target_lang else []
        )
        if target_lang and len(usual) != 1:
            raise UserError(f"--target-lang must be one of this model's targets: {', '.join(targets)}.")
        config.target_lang = targets[usual[0]] if len(usual) == 1 else None
    elif len(sources) > 1 and config.target_lang:
        targets = [config.target_lang]
    else:
        return
    if len(sources) == 1 and not (source_lang or is_language(sources[0])):
        sources = [ANY_LANGUAGE]
    config.source_lang = sources[0] if len(sources) == 1 else None
    config.directions = [[source, target] for source in sources for target in targets]


def import_marian(name: str, folder: Path, source_lang: str | None = None, target_lang: str | None = None) -> None:
    marian, tokenizer = load_model(name, [MarianMTModel])
    model = from_marian(marian)
    _set_languages(model.config, tokenizer, source_lang, target_lang)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    origin = f"Converted from the Marian model {as_code(public_name(name))}, whose licence applies."
    write_card(folder, model_card(model, origin=origin))
