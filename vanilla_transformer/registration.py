"""Importing this makes the model known to the Auto classes and restores the translation pipeline."""

from transformers import AutoConfig, AutoModel, AutoModelForSeq2SeqLM, pipelines

from .configuration_vanilla import VanillaTransformerConfig
from .modeling_vanilla import VanillaTransformerModel
from .pipeline_translation import TranslationPipeline

AutoConfig.register(VanillaTransformerConfig.model_type, VanillaTransformerConfig, exist_ok=True)
AutoModel.register(VanillaTransformerConfig, VanillaTransformerModel, exist_ok=True)
AutoModelForSeq2SeqLM.register(VanillaTransformerConfig, VanillaTransformerModel, exist_ok=True)
# Saving then copies the model's code, for users who lack this package.
VanillaTransformerConfig.register_for_auto_class()
VanillaTransformerModel.register_for_auto_class("AutoModelForSeq2SeqLM")

if "translation" not in pipelines.PIPELINE_REGISTRY.get_supported_tasks():
    getattr(pipelines, "REMOVED_TASKS", {}).pop("translation", None)
    pipelines.PIPELINE_REGISTRY.register_pipeline(
        "translation", TranslationPipeline, pt_model=AutoModelForSeq2SeqLM, type="text"
    )
    # Otherwise saving a pipeline writes custom_pipelines into config.json.
    del TranslationPipeline._registered_impl
