"""Importing this makes the models known to the Auto classes and restores the translation pipeline."""

import re

from transformers import AutoConfig, AutoModel, AutoModelForSeq2SeqLM, pipelines

from .model.baseline_conv import ConvolutionalModel
from .model.baseline_rnn import RecurrentModel
from .model.modeling_vanilla import VanillaTransformerModel
from .pipeline import WholeTextPipeline

MODELS = (VanillaTransformerModel, RecurrentModel, ConvolutionalModel)


class _TaskAliases(dict):
    """Also answers to translation_XX_to_YY, for any two languages. transformers looks up exact names only."""

    def __contains__(self, task: object) -> bool:
        return super().__contains__(task) or re.fullmatch(r"translation_.+_to_.+", str(task)) is not None

    def __missing__(self, task: str) -> str:
        if task not in self:
            raise KeyError(task)
        return "translation"


for model_class in MODELS:
    config_class = model_class.config_class
    AutoConfig.register(config_class.model_type, config_class, exist_ok=True)
    AutoModel.register(config_class, model_class, exist_ok=True)
    AutoModelForSeq2SeqLM.register(config_class, model_class, exist_ok=True)
    # Saving then copies the model's code, for users who lack this package.
    config_class.register_for_auto_class()
    model_class.register_for_auto_class("AutoModelForSeq2SeqLM")

if "translation" not in pipelines.PIPELINE_REGISTRY.get_supported_tasks():
    getattr(pipelines, "REMOVED_TASKS", {}).pop("translation", None)
    pipelines.PIPELINE_REGISTRY.register_pipeline(
        "translation", WholeTextPipeline, pt_model=AutoModelForSeq2SeqLM, type="text"
    )
    pipelines.PIPELINE_REGISTRY.task_aliases = _TaskAliases(pipelines.PIPELINE_REGISTRY.task_aliases)
    # Otherwise saving a pipeline writes custom_pipelines into config.json.
    del WholeTextPipeline._registered_impl
