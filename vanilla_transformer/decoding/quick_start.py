"""Opens a model's folder for the engine alone, which spares the seconds that torch and transformers take to import."""

import json
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np
from safetensors import safe_open

from ..engine.engine import Engine
from ..hub.checks import require_own_tokenizer, require_search_settings
from ..hub.quick_tokenizers import quick_tokenizer
from ..io.vocabulary import Tokenizer

if TYPE_CHECKING:
    from transformers import GenerationConfig

    from ..model.configuration_vanilla import VanillaTransformerConfig

_TIED = ("lm_head.weight", "decoder.embed_tokens.weight", "encoder.embed_tokens.weight")
_OPTIONAL = (
    "source_lang",
    "target_lang",
    "directions",
    "longest_source",
    "rare_characters",
    "known_frames",
    "alignment_heads",
    "normalize_before",
)


class Opened(NamedTuple):
    """The two configs are namespaces with the attributes of their classes, which would import transformers."""

    config: "VanillaTransformerConfig"
    generation_config: "GenerationConfig"
    tokenizer: Tokenizer
    engine: Engine


def open_for_engine(folder: Path, int8: bool) -> Opened:
    """Raises an error for all but a whole Transformer in the files that we write."""
    config, generation_config = (
        SimpleNamespace(**json.loads((folder / name).read_bytes()))
        for name in ("config.json", "generation_config.json")
    )
    if config.model_type != "vanilla-transformer" or (config.format_version, config.tie_word_embeddings) != (1, True):
        raise ValueError("it is another kind of model")
    if config.architectures != ["VanillaTransformerModel"]:
        raise ValueError("other code saved it")
    if (folder / "adapter_config.json").exists():
        raise ValueError("it has adapters")
    ceiling = config.max_learned_positions if config.position_encoding == "learned" else None
    derived = {"length_ceiling": ceiling, "attends_to_source": True, "byte_characters": "", "source_vocab_size": None}
    config = SimpleNamespace(**dict.fromkeys(_OPTIONAL) | derived | vars(config))
    tokenizer = quick_tokenizer(folder)
    require_own_tokenizer(config, tokenizer)
    require_search_settings(vars(generation_config))
    with safe_open(folder / "model.safetensors", "np") as file:
        unread = set(file.keys())

        def read(name: str) -> np.ndarray:
            stored = next(filter(unread.__contains__, _TIED if name == _TIED[0] else [name]), name)
            unread.discard(stored)
            return file.get_tensor(stored)

        engine = Engine(config, read, int8)
    if unread:
        raise ValueError(f"its config.json has no place for {min(unread)}")
    return Opened(cast("VanillaTransformerConfig", config), generation_config, tokenizer, engine)
