"""Faster CPU versions of `nn.Linear` and `nn.Dropout`. Nothing here changes the mathematics."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_HAS_ONEDNN = (
    torch.backends.mkldnn.is_available()
    and torch.backends.cpu.get_cpu_capability() == "AVX512"
    and hasattr(torch.ops.mkldnn, "_linear_pointwise")
)
# Below this many multiply-adds, oneDNN's cost per call outweighs its speed.
_ONEDNN_MIN_WORK = 2**22


def _suits_onednn(x: Tensor, weight: Tensor) -> bool:
    return (
        _HAS_ONEDNN
        and x.is_cpu
        and x.dim() == 2
        and x.shape[0] * weight.numel() >= _ONEDNN_MIN_WORK
        and x.dtype == weight.dtype == torch.float32
        and type(weight) in (Tensor, nn.Parameter)
        and not torch.compiler.is_compiling()
        and not torch.jit.is_tracing()
        and not torch.is_autocast_enabled("cpu")
        and torch.backends.mkldnn.enabled
    )


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`x @ weight.T + bias`, outside autograd.

    PyTorch gives float32 products to MKL, which does not use AVX-512 on AMD processors.
    """
    if _suits_onednn(x, weight):
        return torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, "none", [], "")
    return F.linear(x, weight, bias)


def product_into(spare: Tensor, x: Tensor, weight: Tensor) -> Tensor:
    """`product`, perhaps written over `spare`: memory that is already in the cache fills faster."""
    return product(x, weight) if _suits_onednn(x, weight) else torch.mm(x, weight.t(), out=spare[: len(x)])


def weight_gradient(output_gradient: Tensor, x: Tensor) -> Tensor:
    """`output_gradient.T @ x`. oneDNN copies its first operand, so the narrower one goes first."""
    if output_gradient.shape[1] > x.shape[1] and _suits_onednn(x.t(), output_gradient):
        return product(x.t(), output_gradient.t()).t()
    return product(output_gradient.t(), x.t()) if _suits_onednn(x.t(), output_gradient) else output_gradient.t() @ x


def add_weight_gradient(total: Tensor, output_gradient: Tensor, x: Tensor) -> None:
    if total.dtype == x.dtype and not _suits_onednn(x.t(), output_gradient):
        total.addmm_(output_gradient.t(), x)
    else:
        total += weight_gradient(output_gradient, x)


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return product(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        needs_x, needs_weight, needs_bias = ctx.needs_input_grad
        if torch.is_grad_enabled():  # a second derivative is wanted
            return gradient @ weight, gradient.t() @ x, gradient.sum(0) if needs_bias else None
        gradient = gradient.contiguous()
        return (
            product(gradient, weight.t()) if needs_x else None,
            weight_gradient(gradient, x) if needs_weight else None,
            gradient.sum(0) if needs_bias else None,
        )


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        if not torch.is_grad_enabled():
            return product(input, self.weight, self.bias)
        if _suits_onednn(input, self.weight):
            return _OneDnnLinear.apply(input, self.weight, self.bias)
        return F.linear(input, self.weight, self.bias)


def dropout(x: Tensor, rate: float, added_to: Tensor | None = None) -> Tensor:
    """`added_to + Dropout(x)` in training. On a CPU, each 64-bit random number decides four elements."""
    if rate == 0 or not x.is_cpu or torch.compiler.is_compiling():
        x = F.dropout(x, rate)
        return x if added_to is None else added_to + x
    draws = torch.empty((x.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
    draws = draws.view(torch.int16)[: x.numel()].view(x.shape)
    dropped_values = min(round(rate * 2**16), 2**16 - 1)
    kept = torch.ge(draws, dropped_values - 2**15, out=torch.empty_like(x))
    scale = 2**16 / (2**16 - dropped_values)
    return (x * kept).mul_(scale) if added_to is None else torch.addcmul(added_to, x, kept, value=scale)
