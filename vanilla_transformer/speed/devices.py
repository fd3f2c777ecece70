"""Chooses the device to compute on."""

import torch

from ..errors import UserError


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """Left open: a GPU if there is one. Apple's must be asked for, since a small model may be slower on it."""
    gpu = torch.accelerator.current_accelerator(check_available=True)
    if name is None:
        return gpu if gpu and gpu.type != "mps" else torch.device("cpu")
    known = ["cpu", *([gpu.type, *(f"{gpu.type}:{i}" for i in range(torch.accelerator.device_count()))] if gpu else ())]
    if (wanted := str(name).strip().lower()) not in (*known, "cpu:0"):
        raise UserError(f"There is no device {str(name)!r} here; choose from {', '.join(known)}.")
    return torch.device(wanted)
