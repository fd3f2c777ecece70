"""Loads a model and its tokenizer from a folder or the Hub, with clear errors."""

import hashlib
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from transformers import AutoTokenizer, PreTrainedTokenizerBase

from ..model.architectures import MODELS
from ..model.translation_model import TranslationModel
from .checks import read_json, require_own_tokenizer, require_search_settings
from .folders import explained, local_folder, model_type
from .own_code import is_saved_by, refusal

# transformers does not name the one that is damaged, and passes over the first.
_JSON_FILES = "generation_config.json", "tokenizer.json", "tokenizer_config.json", "vocab.json"


def load_tokenizer(name: str | Path) -> PreTrainedTokenizerBase:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Recommended: pip install sacremoses")  # Marian's tokenizer never calls it
        return AutoTokenizer.from_pretrained(name, trust_remote_code=False)


def weights_digest(model: torch.nn.Module) -> str:
    digest = hashlib.sha256()
    for parameter in model.parameters():
        digest.update(parameter.detach().float().cpu().contiguous().numpy().data)
    return digest.hexdigest()


def load_model(
    name: str | Path, classes: Sequence[Any] = MODELS, trust_remote_code: bool = False
) -> tuple[TranslationModel, PreTrainedTokenizerBase]:
    """In float32, on the CPU, ready for inference. It must be of one of the `classes`."""
    name, wanted = str(name), [model_class.config_class.model_type for model_class in classes]
    kind = model_type(name)
    with explained(name):
        if kind not in wanted:
            advice = " Convert it with import-marian." * (kind == "marian")
            raise ValueError(f"its model_type is {kind!r}, not {wanted[0]!r}.{advice}")
        folder = local_folder(name, takes_pickles=kind == "marian", with_code=trust_remote_code)
        files = {name: read_json(folder / name) for name in _JSON_FILES if (folder / name).exists()}
        if "generation_config.json" in files:
            require_search_settings(files["generation_config.json"])
        model_class, options = classes[wanted.index(kind)], {"weights_only": True, "output_loading_info": True}
        if kind != "marian":
            config = model_class.config_class.from_pretrained(folder)
            has_own_code = not is_saved_by(model_class, config)
            if has_own_code and not trust_remote_code:
                raise refusal(name, config)  # from_pretrained would name the cache's folder, and not the Hub id
            options |= {"config": config, "trust_remote_code": has_own_code}
        model, report = model_class.from_pretrained(folder, dtype=torch.float32, **options)
        if report["missing_keys"]:
            raise ValueError(f"its weights lack {min(report['missing_keys'])}.")
        if report["unexpected_keys"] and kind != "marian":
            unexpected = min(report["unexpected_keys"])
            raise ValueError(f"its weights include {unexpected}, for which {type(model).__name__} has no place.")
        tokenizer = load_tokenizer(folder)
        if kind != "marian":
            require_own_tokenizer(model.config, tokenizer)
        return model, tokenizer
