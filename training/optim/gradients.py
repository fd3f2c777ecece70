"""Adds up the gradients of several processes.

DistributedDataParallel does so during the last backward pass, which then cannot be repeated if memory runs out, and it
fails on a weight that a batch did not use. Here they are exchanged once, after all backward passes.
"""

from collections.abc import Iterable

import torch
import torch.distributed as dist
from torch import Tensor, nn


class SharedGradients:
    """Every process starts from the weights of the first. With one process, nothing is exchanged."""

    def __init__(self, model: nn.Module, processes: int) -> None:
        self.model = model
        self.weights = [weight for weight in model.parameters() if weight.requires_grad]
        self.flat: Tensor | None = None  # all gradients are views of it, so that one message carries them
        if processes > 1:
            _take_from_first(model.state_dict().values())
            self.flat = self.weights[0].new_zeros(sum(weight.numel() for weight in self.weights))

    def add_up(self) -> None:
        if self.flat is not None:
            dist.all_reduce(self.flat)
            _take_from_first(self.model.buffers())  # such as the running means of a user's BatchNorm

    def clear(self) -> None:
        """Comes before an update's first backward pass."""
        self.model.zero_grad()
        if self.flat is not None:
            parts = self.flat.zero_().split([weight.numel() for weight in self.weights])
            for weight, gradient in zip(self.weights, parts, strict=True):
                weight.grad = gradient.view_as(weight)


@torch.no_grad()
def _take_from_first(tensors: Iterable[Tensor]) -> None:
    for tensor in tensors:
        dist.broadcast(tensor, 0)
