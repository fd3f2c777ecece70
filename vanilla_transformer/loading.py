"""Loads a model and its tokenizer from a folder or the Hub, with clear errors."""

from pathlib import Path

import torch
from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils import validate_repo_id
from safetensors import SafetensorError
from transformers import AutoTokenizer, PreTrainedConfig, PreTrainedTokenizerBase

from . import registration  # noqa: F401
from .configuration_vanilla import VanillaTransformerConfig
from .errors import UserError
from .modeling_vanilla import VanillaTransformerModel


def is_hub_id(name: str) -> bool:
    """Whether `name` reads as "owner/repository" and not as a mistyped local path."""
    try:
        validate_repo_id(name)
    except HFValidationError:
        return False
    return "/" in name and not Path(name).parent.exists()


def best_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def load_model(name: str | Path) -> tuple[VanillaTransformerModel, PreTrainedTokenizerBase]:
    """In float32, on the CPU, ready for inference."""
    name = str(name)
    if Path(name).exists():
        for needed in ("config.json", "model.safetensors*", "tokenizer.json"):
            if not any(Path(name).glob(needed)):
                raise UserError(f"{name} holds no model: it has no {needed.rstrip('*')}.")
    elif not is_hub_id(name):
        raise UserError(f"{name}: no such folder. A model is a folder or a Hub id such as owner/name.")
    try:
        kind = PreTrainedConfig.get_config_dict(name)[0].get("model_type")
        if kind != VanillaTransformerConfig.model_type:
            raise ValueError(f"its model_type is {kind!r}, not {VanillaTransformerConfig.model_type!r}.")
        model, report = VanillaTransformerModel.from_pretrained(
            name, dtype=torch.float32, use_safetensors=True, output_loading_info=True
        )
        if report["missing_keys"]:
            raise ValueError(f"its weights lack {min(report['missing_keys'])}.")
        return model, AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise UserError(f"Cannot load the model {name}: {str(error).strip().splitlines()[0]}") from error
