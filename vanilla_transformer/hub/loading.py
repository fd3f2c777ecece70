"""Loads a model and its tokenizer from a folder or the Hub, with clear errors."""

import hashlib
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils import validate_repo_id
from transformers import AutoTokenizer, GenerationConfig, PreTrainedConfig, PreTrainedTokenizerBase
from transformers.models.auto.tokenization_auto import get_tokenizer_config
from transformers.utils import is_sentencepiece_available

from ..errors import UserError
from ..model.architectures import MODELS
from ..model.translation_model import TranslationModel


def is_hub_id(name: str) -> bool:
    """Whether `name` reads as "owner/repository" and not as a mistyped local path."""
    try:
        validate_repo_id(name)
    except HFValidationError:
        return False
    return "/" in name and not Path(name).parent.exists()


def require_model(name: str) -> None:
    if Path(name).exists():
        for needed in ("config.json", "model.safetensors*", "tokenizer_config.json"):
            if not any(Path(name).glob(needed)):
                pickled = " Pickled weights are never read." * any(Path(name).glob("*.bin"))
                raise UserError(f"{name} holds no model: it has no {needed.rstrip('*')}.{pickled}")
    elif not is_hub_id(name):
        raise UserError(f"{name}: no such folder. A model is a folder or a Hub id such as owner/name.")


def load_tokenizer(name: str | Path) -> PreTrainedTokenizerBase:
    settings = get_tokenizer_config(name)
    if settings.get("tokenizer_class") == "MarianTokenizer" and not is_sentencepiece_available():
        raise UserError("Marian's tokenizer needs SentencePiece: install this package with its [marian] extra.")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Recommended: pip install sacremoses")  # Marian's tokenizer never calls it
        return AutoTokenizer.from_pretrained(name, trust_remote_code=False)


def weights_digest(model: torch.nn.Module) -> str:
    digest = hashlib.sha256()
    for parameter in model.parameters():
        digest.update(parameter.detach().float().cpu().contiguous().numpy().data)
    return digest.hexdigest()


def load_model(name: str | Path, classes: Sequence[Any] = MODELS) -> tuple[TranslationModel, PreTrainedTokenizerBase]:
    """In float32, on the CPU, ready for inference. It must be of one of the `classes`."""
    name, wanted = str(name), [model_class.config_class.model_type for model_class in classes]
    require_model(name)
    try:
        kind = PreTrainedConfig.get_config_dict(name)[0].get("model_type")
        if kind not in wanted:
            advice = " Convert it with import-marian." * (kind == "marian")
            raise ValueError(f"its model_type is {kind!r}, not {wanted[0]!r}.{advice}")
        model, report = classes[wanted.index(kind)].from_pretrained(
            name, dtype=torch.float32, use_safetensors=True, output_loading_info=True
        )
        if report["missing_keys"]:
            raise ValueError(f"its weights lack {min(report['missing_keys'])}.")
        if Path(name, "generation_config.json").exists():
            GenerationConfig.from_pretrained(name)  # the model falls back to greedy search if this is damaged
        tokenizer = load_tokenizer(name)
        if len(tokenizer) > model.config.vocab_size:
            raise ValueError("its tokenizer has more tokens than the model; call resize_token_embeddings.")
        return model, tokenizer
    except Exception as error:  # damaged files raise errors of every kind, and tokenizers raises plain ones
        reason = " ".join(str(error).split())[:400]
        if not isinstance(error, OSError | ValueError):
            reason = f"one of its files is damaged ({type(error).__name__}: {reason})."
        raise UserError(f"Cannot load the model {name}: {reason}") from error
