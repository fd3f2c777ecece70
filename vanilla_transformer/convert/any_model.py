"""Loads one of our models or a Marian model, which is converted once."""

from pathlib import Path

from transformers import PreTrainedTokenizerBase

from ..hub.cache import cached_folder
from ..hub.loading import load_model, local_folder, model_type
from ..model.translation_model import TranslationModel

_CONVERSION_VERSION = 1


def load_any_model(name: str | Path) -> tuple[TranslationModel, PreTrainedTokenizerBase]:
    if model_type(str(name)) != "marian":
        return load_model(name)
    from .marian import import_marian

    files = sorted(path for path in local_folder(str(name), takes_pickles=True).iterdir() if path.is_file())
    stamps = [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    inputs = _CONVERSION_VERSION, stamps
    return load_model(cached_folder("models", "marian", inputs, lambda draft: import_marian(str(name), draft)))
