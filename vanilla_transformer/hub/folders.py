"""Finds a model's folder, here or on the Hub, with clear errors. Needs no torch."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import UserError
from .checks import read_json

ADAPTER = "adapter"  # in place of a model_type, for a folder that PEFT saved
_SMALL_FILES = "*config.json", "*token*", "*vocab*", "*.index.json", "*.spm", "*.model", "merges.txt"


def is_hub_id(name: str) -> bool:
    """Whether `name` reads as "owner/repository" and not as a mistyped local path."""
    from huggingface_hub.errors import HFValidationError
    from huggingface_hub.utils import validate_repo_id

    try:
        validate_repo_id(name)
    except HFValidationError:
        return False
    return "/" in name and not Path(name).parent.exists()


@contextmanager
def explained(name: str) -> Iterator[None]:
    try:
        yield
    except (UserError, ModuleNotFoundError):
        raise
    except Exception as error:  # damaged files raise errors of every kind, and tokenizers raises plain ones
        reason = " ".join(str(error).split())[:400]
        if isinstance(error, pickle.UnpicklingError):  # torch's own message advises running the file
            reason = "its .bin file is damaged, or holds more than weights; reading that could run code."
        elif not isinstance(error, OSError | ValueError):
            reason = f"one of its files is damaged ({type(error).__name__}: {reason})."
        raise UserError(f"Cannot load the model {name}: {reason}") from error


def _downloaded(name: str, *patterns: str) -> Path:
    if Path(name).exists():
        return Path(name)
    from huggingface_hub import snapshot_download  # it takes longer to import than a sentence to translate

    return Path(snapshot_download(name, allow_patterns=list(patterns), ignore_patterns="*/*"))


def model_type(name: str) -> str | None:
    if not Path(name).exists() and not is_hub_id(name):
        raise UserError(f"{name}: no such folder. A model is a folder or a Hub id such as owner/name.")
    with explained(name):
        folder = _downloaded(name, "config.json", "adapter_config.json")
        if (folder / "config.json").exists():
            return read_json(folder / "config.json").get("model_type")
    if not (folder / "adapter_config.json").exists():
        raise UserError(f"{name} holds no model: it has no config.json.")
    return ADAPTER


def adapter_folder(name: str) -> Path:
    with explained(name):
        folder = _downloaded(name, "adapter_model.safetensors", *_SMALL_FILES)
    if not (folder / "adapter_model.safetensors").exists():
        raise UserError(f"{name} holds no adapter: it has no adapter_model.safetensors.")
    return folder


def local_folder(name: str, takes_pickles: bool, with_code: bool = False) -> Path:
    """Given a Hub id with only .bin weights, transformers would ask an outside service to convert them."""
    for weights in ("model*.safetensors", "pytorch_model*.bin")[: 1 + takes_pickles]:
        with explained(name):
            folder = _downloaded(name, weights, *_SMALL_FILES, *["*.py"] * with_code)
        if any(folder.glob(weights)):
            if not (folder / "tokenizer_config.json").exists():
                raise UserError(f"{name} holds no model: it has no tokenizer_config.json.")
            return folder
    pickled = " Only Marian models are read from .bin files." * (not takes_pickles)
    raise UserError(f"{name} holds no model: it has no model.safetensors.{pickled}")
