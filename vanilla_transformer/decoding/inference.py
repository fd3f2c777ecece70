"""Puts a model on its device, in the precision and with the decoding step that were asked for."""

import torch

from ..errors import UserError
from ..model.modeling_vanilla import VanillaTransformerModel
from ..model.translation_model import TranslationModel
from ..speed.devices import choose_device
from ..speed.swap import speed_up

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16, "int8": torch.float32}


def prepare_for_inference(
    model: TranslationModel, precision: str, device: str | torch.device | None, cuda_graphs: bool = False
) -> TranslationModel:
    precision = precision.lower()
    if precision not in _DTYPES:
        raise UserError(f"precision must be one of {', '.join(_DTYPES)}, but is {precision!r}.")
    device = choose_device("cpu" if device is None and precision == "int8" else device)
    if precision == "int8" and device.type != "cpu":
        raise UserError("int8 runs on a CPU only; use bf16 or fp16 on a GPU.")
    if cuda_graphs and not isinstance(model, VanillaTransformerModel):
        raise UserError("cuda_graphs is for the Transformer, not for the baselines.")
    if cuda_graphs and device.type != "cuda":
        raise UserError("cuda_graphs needs a CUDA GPU.")
    model.to(device, _DTYPES[precision])
    speed_up(model, int8=precision == "int8", cuda_graphs=cuda_graphs)
    return model
