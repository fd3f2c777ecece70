"""Loads a model and its tokenizer from a folder or the Hub, with clear errors."""

import hashlib
import pickle
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils import validate_repo_id
from transformers import AutoTokenizer, GenerationConfig, PreTrainedConfig, PreTrainedTokenizerBase

from ..errors import UserError
from ..model.architectures import MODELS
from ..model.translation_model import TranslationModel

_SMALL_FILES = "*config.json", "*token*", "*vocab*", "*.index.json", "*.spm", "*.model", "merges.txt"


def is_hub_id(name: str) -> bool:
    """Whether `name` reads as "owner/repository" and not as a mistyped local path."""
    try:
        validate_repo_id(name)
    except HFValidationError:
        return False
    return "/" in name and not Path(name).parent.exists()


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # damaged files raise errors of every kind, and tokenizers raises plain ones
        reason = " ".join(str(error).split())[:400]
        if isinstance(error, pickle.UnpicklingError):  # torch's own message advises running the file
            reason = "its .bin file is damaged, or holds more than weights; reading that could run code."
        elif not isinstance(error, OSError | ValueError):
            reason = f"one of its files is damaged ({type(error).__name__}: {reason})."
        raise UserError(f"Cannot load the model {name}: {reason}") from error


def model_type(name: str) -> str | None:
    if not Path(name).exists() and not is_hub_id(name):
        raise UserError(f"{name}: no such folder. A model is a folder or a Hub id such as owner/name.")
    if Path(name).exists() and not Path(name, "config.json").exists():
        raise UserError(f"{name} holds no model: it has no config.json.")
    with _explained(name):
        return PreTrainedConfig.get_config_dict(name)[0].get("model_type")


def local_folder(name: str, takes_pickles: bool) -> Path:
    """Given a Hub id with only .bin weights, transformers would ask an outside service to convert them."""
    for weights in ("model*.safetensors", "pytorch_model*.bin")[: 1 + takes_pickles]:
        with _explained(name):
            wanted = {"allow_patterns": [weights, *_SMALL_FILES], "ignore_patterns": "*/*"}
            folder = Path(name if Path(name).exists() else snapshot_download(name, **wanted))  # type: ignore[call-overload]
        if any(folder.glob(weights)):
            if not (folder / "tokenizer_config.json").exists():
                raise UserError(f"{name} holds no model: it has no tokenizer_config.json.")
            return folder
    pickled = " Only Marian models are read from .bin files." * (not takes_pickles)
    raise UserError(f"{name} holds no model: it has no model.safetensors.{pickled}")


def load_tokenizer(name: str | Path) -> PreTrainedTokenizerBase:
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
    kind = model_type(name)
    with _explained(name):
        if kind not in wanted:
            advice = " Convert it with import-marian." * (kind == "marian")
            raise ValueError(f"its model_type is {kind!r}, not {wanted[0]!r}.{advice}")
        folder = local_folder(name, takes_pickles=kind == "marian")
        model, report = classes[wanted.index(kind)].from_pretrained(
            folder, dtype=torch.float32, weights_only=True, output_loading_info=True
        )
        if report["missing_keys"]:
            raise ValueError(f"its weights lack {min(report['missing_keys'])}.")
        if (folder / "generation_config.json").exists():
            GenerationConfig.from_pretrained(folder)  # the model falls back to greedy search if this is damaged
        tokenizer = load_tokenizer(folder)
        if len(tokenizer) > model.get_input_embeddings().num_embeddings:
            raise ValueError("its tokenizer has more tokens than the model; call resize_token_embeddings.")
        return model, tokenizer
