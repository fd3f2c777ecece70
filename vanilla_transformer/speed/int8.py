"""8-bit weights for x86 CPUs. Each output row has its own scale; inputs are quantised as they come."""

import platform
import warnings

import torch
from torch import Tensor, nn

from ..errors import UserError

# In a smaller layer, quantising the input costs more than the product saves.
_MIN_WEIGHTS = 2**17


class Int8Linear(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight = linear.weight.detach()
        scales = weight.abs().amax(1).clamp(min=1e-12) / 127
        # PyTorch has deprecated these tensors, with no equally fast heir.
        with warnings.catch_warnings(action="ignore"):
            quantized = torch.quantize_per_channel(weight, scales, torch.zeros_like(scales).long(), 0, torch.qint8)
        self.packed = torch.ops.quantized.linear_prepack(quantized, linear.bias)
        # Without VNNI instructions, sums of 8-bit products can saturate, so the inputs get 7 bits.
        self.seven_bits = not torch.cpu._is_vnni_supported()

    def forward(self, x: Tensor) -> Tensor:
        return torch.ops.quantized.linear_dynamic.default(x, self.packed, self.seven_bits)


def quantize(model: nn.Module, left_alone: set[nn.Module]) -> None:
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")  # on ARM, torch 2.11 names an x86 engine too
    if not (is_x86 and torch.backends.quantized.engine in ("x86", "fbgemm") and hasattr(torch, "quantize_per_channel")):
        raise UserError("int8 needs an x86 CPU and PyTorch's fbgemm kernels; export to CTranslate2 instead.")
    for name, module in list(model.named_modules()):
        if isinstance(module, nn.Linear) and module.weight.numel() >= _MIN_WEIGHTS and module not in left_alone:
            model.set_submodule(name, Int8Linear(module))
