"""Importing this makes the models known to the Auto classes, fast, and able to upload their cards."""

from typing import Any

from transformers import AutoConfig, AutoModel, AutoModelForSeq2SeqLM

from .model.architectures import MODELS
from .model.translation_model import TranslationModel
from .speed.swap import speed_up


def push_to_hub(self: TranslationModel, repo_id: str, **options: Any) -> str:
    """Also uploads a model card, and the tokenizer of the folder that the model came from."""
    from .hub.push import push_model  # it may be the very module whose import led here

    return push_model(self, repo_id, **options)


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
