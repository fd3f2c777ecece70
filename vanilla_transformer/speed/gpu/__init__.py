"""What only a CUDA GPU needs. The modules named `triton_*` import Triton, so ask `triton_runs_on` first."""

import functools
import warnings

import torch


@functools.cache
def triton_runs_on(device: torch.device) -> bool:
    if device.type != "cuda" or torch.version.hip or torch.cuda.get_device_capability(device) < (8, 0):
        return False
    try:
        from .triton_loss import softmax_gradient

        softmax_gradient(torch.zeros(1, 64, device=device), torch.zeros(1, 1, dtype=torch.long, device=device), 1.0, 64)
    except Exception as error:  # Triton may be missing, or the C compiler or Python's headers, which it needs
        warnings.warn(f"Training is slower, because Triton cannot run: {error}", stacklevel=2)
        return False
    return True
