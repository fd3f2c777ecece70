"""Loads a model for torch, on its device and in its precision."""

from typing import Any

import torch

from ..errors import UserError
from ..hub.loading import load_model
from ..model.modeling_vanilla import VanillaTransformerModel
from ..model.translation_model import TranslationModel
from ..speed.devices import choose_device
from ..speed.swap import speed_up

_DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}


def load_for_inference(
    name: str, precision: str, device: Any, cuda_graphs: bool = False
) -> tuple[TranslationModel, Any]:
    """int8 is the engine's affair, and gives a model in float32."""
    device = choose_device(device)
    if precision == "int8" and device.type != "cpu":
        raise UserError("int8 runs on a CPU only; use bf16 or fp16 on a GPU.")
    model, tokenizer = load_model(name)
    if cuda_graphs and not isinstance(model, VanillaTransformerModel):
        raise UserError("cuda_graphs is for the Transformer, not for the baselines.")
    if cuda_graphs and device.type != "cuda":
        raise UserError("cuda_graphs needs a CUDA GPU.")
    model.to(device, _DTYPES.get(precision, torch.float32))
    speed_up(model, cuda_graphs=cuda_graphs)
    return model, tokenizer
