"""Faster CPU versions of `nn.Linear` and `nn.Dropout`. Nothing here changes the mathematics."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_CAPABILITY = torch.backends.cpu.get_cpu_capability()
_HAS_ONEDNN = (
    torch.backends.mkldnn.is_available()
    and _CAPABILITY in ("AVX2", "AVX512")
    and all(hasattr(torch.ops.mkldnn, name) for name in ("_linear_pointwise", "_reorder_linear_weight"))
)
# Below this many multiply-adds, or weights, oneDNN's cost per call outweighs its speed.
_ONEDNN_MIN_WORK, _MIN_PACKED_WEIGHTS = 2**22, 2**17
_packed_weights: ContextVar[dict[nn.Module, Tensor | None] | None] = ContextVar("packed_weights", default=None)


def _onednn_takes(x: Tensor, weight: Tensor) -> bool:
    return (
        _HAS_ONEDNN
        and not torch.compiler.is_compiling()
        and x.is_cpu
        and x.dim() == 2
        and x.dtype == weight.dtype == torch.float32
        and type(weight) in (Tensor, nn.Parameter)
        and not torch.jit.is_tracing()
        and not torch.is_autocast_enabled("cpu")
        and bool(torch.backends.mkldnn.enabled)
    )


def _suits_onednn(x: Tensor, weight: Tensor) -> bool:
    return _CAPABILITY == "AVX512" and _onednn_takes(x, weight) and len(x) * weight.numel() >= _ONEDNN_MIN_WORK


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


@contextmanager
def packing_weights_once() -> Iterator[None]:
    """A product first rearranges its weight, which takes longer than multiplying the few rows of a decoding step.

    In here that is done once for each layer. It is not kept any longer, since weights can change unseen.
    """
    token = _packed_weights.set({})
    try:
        yield
    finally:
        _packed_weights.reset(token)


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        weight = self.weight
        if torch.is_grad_enabled() or torch.compiler.is_compiling():
            return (_OneDnnLinear.apply if _suits_onednn(input, weight) else F.linear)(input, weight, self.bias)
        if (packed := _packed_weights.get()) is not None:
            if self not in packed:
                pays = weight.numel() >= _MIN_PACKED_WEIGHTS and _onednn_takes(input, weight)
                packed[self] = torch.ops.mkldnn._reorder_linear_weight(weight, len(input)) if pays else None
            if packed[self] is not None:
                return torch.ops.mkldnn._linear_pointwise.default(input, packed[self], self.bias, "none", [], "")
        return product(input, weight, self.bias)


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
