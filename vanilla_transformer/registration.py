"""Importing this makes the models known to the Auto classes, fast, and able to save their code and upload their cards.

Each function imports its module late, since that may be the very one whose import led here.
"""

import os
from pathlib import Path
from typing import Any

from transformers import AutoConfig, AutoModel, AutoModelForSeq2SeqLM

from .edits import architecture_is_edited
from .model.architectures import MODELS
from .model.translation_config import TranslationConfig
from .model.translation_model import TranslationModel
from .speed.install import speed_up

_plain_save, _plain_can_cache = TranslationModel.save_pretrained, TranslationModel.can_cache
_plain_load, _plain_build = vars(TranslationModel)["from_pretrained"].__func__, TranslationModel._from_config.__func__


def push_to_hub(self: TranslationModel, repo_id: str, **options: Any) -> str:
    """Also uploads a model card, and the tokenizer of the folder that the model came from."""
    from .hub.push import push_model

    return push_model(self, repo_id, **options)


def save_pretrained(
    self: TranslationModel,
    save_directory: str | os.PathLike,
    is_main_process: bool = True,
    *arguments: Any,
    **options: Any,
) -> None:
    """Also saves the code of a subclass or of an edited model."""
    from .hub.own_code import own_code, save_code

    code, folder = own_code(self), Path(save_directory)
    if code and options.get("push_to_hub"):
        raise ValueError("save_pretrained would upload this model without its own code; call push_to_hub instead.")
    _plain_save(self, save_directory, is_main_process, *arguments, **options)
    if is_main_process and (folder / "config.json").exists() and not getattr(self, "_hf_peft_config_loaded", False):
        save_code(self, code, folder)


def from_pretrained(
    cls: type[TranslationModel], pretrained_model_name_or_path: str | os.PathLike, *arguments: Any, **options: Any
) -> Any:
    """Our own classes never take the place of the one that saved a folder."""
    from .hub.own_code import is_saved_by, load_with_own_code, refusal

    path, config = pretrained_model_name_or_path, options.get("config")
    if cls in MODELS and isinstance(config, TranslationConfig) and not is_saved_by(cls, config):
        if not options.pop("trust_remote_code", False):
            raise refusal(path, config)
        return load_with_own_code(path, options.pop("config"), *arguments, **options)
    loaded = _plain_load(cls, path, *arguments, **options)
    config = (loaded[0] if isinstance(loaded, tuple) else loaded).config  # only the Auto classes read it beforehand
    if cls in MODELS and not is_saved_by(cls, config):
        raise refusal(path, config)
    return loaded


def from_config(cls: type[TranslationModel], config: TranslationConfig, **options: Any) -> TranslationModel:
    from .hub.own_code import is_saved_by, refusal

    if cls in MODELS and not is_saved_by(cls, config):
        raise refusal(config.name_or_path, config)
    return _plain_build(cls, config, **options)


def can_cache(self: TranslationModel) -> bool:
    """An edited layer may read earlier positions, as a user's own may."""
    return not architecture_is_edited() and _plain_can_cache(self)


for model_class in MODELS:
    config_class = model_class.config_class
    AutoConfig.register(config_class.model_type, config_class, exist_ok=True)
    AutoModel.register(config_class, model_class, exist_ok=True)
    AutoModelForSeq2SeqLM.register(config_class, model_class, exist_ok=True)
    # Saving then copies the model's code, for users who lack this package.
    config_class.register_for_auto_class()
    model_class.register_for_auto_class("AutoModelForSeq2SeqLM")

speed_up(TranslationModel)
TranslationModel.push_to_hub = push_to_hub
TranslationModel.save_pretrained = save_pretrained  # type: ignore[method-assign]
TranslationModel.from_pretrained = classmethod(from_pretrained)  # type: ignore[assignment, method-assign]
TranslationModel._from_config = classmethod(from_config)
TranslationModel.can_cache = can_cache  # type: ignore[method-assign]
