"""Loads a model for torch, on its device and in its precision."""

import torch
from transformers import PreTrainedTokenizerBase

from ..errors import UserError
from ..hub.loading import load_model
from ..model.modeling_vanilla import VanillaTransformerModel
from ..model.translation_model import TranslationModel
from ..speed.devices import choose_device
from ..speed.install import speed_up
from .options import LoadOptions

_DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}


def load_for_inference(name: str, options: LoadOptions) -> tuple[TranslationModel, PreTrainedTokenizerBase]:
    """int8 is the engine's affair, and gives a model in float32."""
    device = choose_device(options.device)
    if options.precision == "int8" and device.type != "cpu":
        raise UserError("int8 runs on a CPU only; use bf16 or fp16 on a GPU.")
    model, tokenizer = load_model(name, trust_remote_code=options.trust_remote_code)
    if options.cuda_graphs and not isinstance(model, VanillaTransformerModel):
        raise UserError("cuda_graphs is for the Transformer, not for the baselines or a model with its own code.")
    if options.cuda_graphs and device.type != "cuda":
        raise UserError("cuda_graphs needs a CUDA GPU.")
    model.to(device, _DTYPES.get(options.precision, torch.float32))
    if isinstance(model, TranslationModel):  # one that brings its own code has its own classes
        speed_up(model, cuda_graphs=options.cuda_graphs)
    return model, tokenizer
