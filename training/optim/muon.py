"""Muon (Jordan et al., 2024): each weight matrix moves along its orthogonalised momentum.

`torch.optim.Muon` takes one matrix at a time in bf16, which most CPUs only emulate, and cannot skip an
update without waiting for the device. This one stacks the matrices of one shape.
"""

from collections import defaultdict

import torch
from torch import Tensor

MOMENTUM = 0.95
# Five rounds of this odd polynomial take every singular value that is not tiny to about 1.
_ROUNDS, _A, _B, _C = 5, 3.4445, -4.7750, 2.0315


def orthogonalised(matrices: Tensor) -> Tensor:
    """(count, rows, columns) -> the same singular vectors, with singular values near 1."""
    is_tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if is_tall else matrices
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(_ROUNDS):
        gram = x.bmm(x.mT)
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=_B, alpha=_C), x, beta=_A)
    return x.mT if is_tall else x


class Muon:
    """`dtype` is that of the orthogonalisation. `momenta` is all the state there is."""

    def __init__(self, matrices: dict[str, Tensor], weight_decay: float, dtype: torch.dtype) -> None:
        self.weight_decay, self.dtype = weight_decay, dtype
        by_shape = defaultdict(list)
        for name, matrix in matrices.items():
            by_shape[matrix.shape].append(name)
        self.groups: list[tuple[list[Tensor], Tensor]] = []
        self.momenta: dict[str, Tensor] = {}
        for shape, names in by_shape.items():
            momentum = matrices[names[0]].new_zeros(len(names), *shape)
            self.groups.append(([matrices[name] for name in names], momentum))
            self.momenta.update(zip(names, momentum, strict=True))

    @torch.no_grad()
    def step(self, learning_rate: float, gradient_scale: Tensor, skipped: Tensor) -> None:
        """Gradients are divided by `gradient_scale`. Nothing changes if `skipped` is 1."""
        taken = 1 - skipped
        for matrices, momentum in self.groups:
            gradients = torch.stack([matrix.grad for matrix in matrices])  # type: ignore[misc]
            gradients = gradients.div_(gradient_scale).nan_to_num_(0.0, 0.0, 0.0).mul_(taken)
            momentum.lerp_(gradients, (1 - MOMENTUM) * taken)
            direction = orthogonalised(gradients.lerp_(momentum, MOMENTUM).to(self.dtype))  # Nesterov's look-ahead
            rows, columns = momentum.shape[1:]
            steps = direction.to(momentum.dtype) * (learning_rate * max(1, rows / columns) ** 0.5 * taken)
            torch._foreach_mul_(matrices, 1 - learning_rate * self.weight_decay * taken)
            torch._foreach_sub_(matrices, steps.unbind())
