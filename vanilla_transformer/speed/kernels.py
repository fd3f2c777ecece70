"""Faster stand-ins for single modules, each made from the module. Nothing here changes the mathematics."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from ..machine.processors import is_intel
from ..model.modeling_vanilla import ScaledDotProductAttention, sinusoids

_CAPABILITY = torch.backends.cpu.get_cpu_capability()
# PyTorch gives float32 products to MKL, which is the faster on Intel's processors, and uses AVX-512 on no others.
_MKL_IS_SLOW = _CAPABILITY == "AVX512" and not is_intel()
_HAS_ONEDNN = (
    torch.backends.mkldnn.is_available()
    and _CAPABILITY in ("AVX2", "AVX512")
    and all(hasattr(torch.ops.mkldnn, name) for name in ("_linear_pointwise", "_reorder_linear_weight"))
)
# Below this many multiply-adds, or weights, oneDNN's cost per call outweighs its speed.
_ONEDNN_MIN_WORK, _MIN_REARRANGED_WEIGHTS = 2**22, 2**17
# cuDNN's attention makes a plan for each new shape, and ours change with every batch.
_PLANLESS = [SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def _onednn_takes(x: Tensor, weight: Tensor) -> bool:
    return (
        _HAS_ONEDNN
        and x.is_cpu
        and x.dtype == weight.dtype == torch.float32
        and type(weight) in (Tensor, nn.Parameter)
        and not torch.is_autocast_enabled("cpu")
        and bool(torch.backends.mkldnn.enabled)
    )


def _suits_onednn(x: Tensor, weight: Tensor) -> bool:
    is_large = _MKL_IS_SLOW and x.dim() == 2 and len(x) * weight.numel() >= _ONEDNN_MIN_WORK
    return is_large and _onednn_takes(x, weight)


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`x @ weight.T + bias`, outside autograd."""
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


def linear(module: nn.Linear) -> Callable[[Tensor], Tensor]:
    weight, bias = module.weight, module.bias
    return lambda x: (_OneDnnLinear.apply if _suits_onednn(x, weight) else F.linear)(x, weight, bias)


def linear_for_search(module: nn.Linear) -> Callable[[Tensor], Tensor]:
    """A product first rearranges its weight, which takes longer than multiplying the few rows of a decoding step.

    This does that once for a whole search. It is not kept any longer, since weights can change unseen.
    """
    weight, bias, rearranged = module.weight, module.bias, None

    def multiply(x: Tensor) -> Tensor:
        nonlocal rearranged
        if rearranged is None:
            rearranged = torch.ops.mkldnn._reorder_linear_weight(weight, x.numel() // x.shape[-1])
        return torch.ops.mkldnn._linear_pointwise.default(x, rearranged, bias, "none", [], "")

    return multiply if weight.numel() >= _MIN_REARRANGED_WEIGHTS and _onednn_takes(weight, weight) else linear(module)


def layer_norm(module: nn.LayerNorm) -> Callable[[Tensor], Tensor]:
    arguments = module.normalized_shape, module.weight, module.bias, module.eps
    return lambda x: torch.layer_norm(x, *arguments)


def dropout_draws(x: Tensor) -> Tensor:
    """16 random bits for each element. So on a CPU, each random number decides four."""
    draws = torch.empty((x.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
    return draws.view(torch.int16)[: x.numel()].view(x.shape)


def dropout(module: nn.Dropout, in_place: bool = False) -> Callable[[Tensor], Tensor]:
    dropped_values = round(module.p * 2**16)

    def drop(x: Tensor) -> Tensor:
        if not x.is_cpu or dropped_values == 2**16:
            return module(x)
        kept = torch.ge(dropout_draws(x), dropped_values - 2**15, out=torch.empty_like(x))
        scale = 2**16 / (2**16 - dropped_values)
        if x.element_size() == 2:  # too coarse to hold the scale
            return (x * kept).mul_(scale)
        return x.mul_(kept.mul_(scale)) if in_place else x * kept.mul_(scale)

    return drop if module.training and module.p else lambda x: x


def attention(module: ScaledDotProductAttention, prefers_products: Callable[[Tensor], bool]) -> Callable[..., Tensor]:
    """PyTorch's fused kernel or, for the queries where they are faster, two batched products."""
    rate, scale = module.dropout if module.training else 0.0, module.scale

    def attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor) -> Tensor:
        if not (q.is_cpu and prefers_products(q)):
            with sdpa_kernel(_PLANLESS) if q.is_cuda and q.itemsize == 2 else contextlib.nullcontext():
                return F.scaled_dot_product_attention(q, k, v, mask, rate, scale=scale)
        scores = q.flatten(0, 1).bmm(k.flatten(0, 1).mT).view(*q.shape[:3], -1)
        weights = torch.add(mask, scores, alpha=scale).softmax(3).flatten(0, 1)
        return (F.dropout(weights, rate) if rate else weights).bmm(v.flatten(0, 1)).view(*q.shape[:3], -1)

    return attend


def stored_sinusoids(x: Tensor, length: int) -> Tensor:
    return _sinusoid_table(-(-length // 256) * 256, x.shape[-1], x.device, x.dtype)


@functools.lru_cache(maxsize=16)
def _sinusoid_table(length: int, d_model: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    return sinusoids(length, d_model).to(dtype).to(device)
