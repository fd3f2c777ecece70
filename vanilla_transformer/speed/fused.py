"""Training on a CPU with the kernels of `engine/native/training.h`. Each does in one pass what takes torch many."""

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.autograd.function import FunctionCtx, once_differentiable

from ..engine import binding
from ..model.modeling_vanilla import MultiHeadAttention
from .kernels import dropout_draws
from .packing import Packing

_KERNELS = 0  # the rank of the instruction set; the fastest is first
_BLOCK, _LANES = 64, 16  # rows that share a sum of gradients; numbers in the widest vector


class _Context(FunctionCtx):
    saved_tensors: tuple[Tensor, ...]
    attention: "Attention"
    job: binding.ResidualWork
    dtypes: tuple[torch.dtype, torch.dtype]


@functools.cache
def _on_torchs_threads() -> Callable[..., None] | None:
    """OpenMP's own entry. Threads of ours would compete with torch's, which spin between its calls."""
    return None if binding.fault() else getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)


def takes(x: Tensor) -> bool:
    """Whether the kernels can work on this tensor, and on what autocast makes of it."""
    dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else x.dtype
    is_plain = x.is_cpu and type(x) in (Tensor, nn.Parameter)
    return is_plain and {x.dtype, dtype} <= {torch.float32, torch.bfloat16} and _on_torchs_threads() is not None


def _run(name: str, job: ctypes.Structure, items: int, **tensors: Tensor) -> None:
    """The tensors go into the job's fields of their names."""
    for field, tensor in tensors.items():
        if isinstance(getattr(job, field), binding.View):
            setattr(job, field, binding.View(tensor.data_ptr(), tensor.stride(0), tensor.dtype == torch.bfloat16))
        else:
            setattr(job, field, tensor.data_ptr())
    job.work, run = binding.Work(_KERNELS, items), _on_torchs_threads()
    assert run is not None
    run(getattr(binding.library(), f"engine_train_{name}"), ctypes.byref(job), torch.get_num_threads(), 0)
    if job.work.is_out_of_memory:
        raise MemoryError


class Attention(NamedTuple):
    """Equation 1 on packed rows, for all heads."""

    module: MultiHeadAttention
    queries: Packing
    keys: Packing
    is_causal: bool

    def __call__(self, *projected: Tensor) -> Tensor:
        """Takes queries, keys and values in one tensor, or the queries in one and the others in a second."""
        return _Attention.apply(self, *(one.contiguous() for one in projected))

    def run(self, projected: Sequence[Tensor], **tensors: Tensor) -> None:
        module = self.module
        job = binding.AttentionWork(heads=module.num_heads, key_size=module.d_k, value_size=module.d_v)
        job.scale, job.is_causal = module._modules["attention"].scale, self.is_causal  # type: ignore[union-attr]
        offsets = {"query_offsets": self.queries.offsets, "key_offsets": self.keys.offsets}
        _run("attention", job, self.queries.batch, **self.parts(projected), **offsets, **tensors)

    def parts(self, projected: Sequence[Tensor], prefix: str = "") -> dict[str, Tensor]:
        keys, values = (self.module.num_heads * size for size in (self.module.d_k, self.module.d_v))
        q, k, v = projected[0][:, :keys], projected[-1][:, -values - keys : -values], projected[-1][:, -values:]
        return {f"{prefix}q": q, f"{prefix}k": k, f"{prefix}v": v}


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: _Context, attention: Attention, *projected: Tensor) -> Tensor:
        ctx.attention = attention
        ctx.save_for_backward(*projected)
        out = projected[0].new_empty(attention.queries.rows, attention.module.num_heads * attention.module.d_v)
        out[attention.queries.count :] = 0
        attention.run(projected, out=out)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: _Context, d_out: Tensor) -> tuple[Tensor | None, ...]:
        attention, projected = ctx.attention, ctx.saved_tensors
        gradients = [torch.empty_like(one) for one in projected]
        gradients[0][attention.queries.count :] = gradients[-1][attention.keys.count :] = 0
        attention.run(projected, d_out=d_out.contiguous(), **attention.parts(gradients, "d_"))
        return None, *gradients


def suits_residual(norm: nn.LayerNorm, dropout: nn.Dropout) -> bool:
    has_floats = all(weight is not None and weight.dtype == torch.float32 for weight in (norm.weight, norm.bias))
    return has_floats and len(norm.weight) % _LANES == 0 and dropout.p < 0.99


def residual(x: Tensor, y: Tensor, norm: nn.LayerNorm, dropout: nn.Dropout) -> Tensor:
    """`norm(x + dropout(y))`"""
    job = binding.ResidualWork(rows=len(x), width=x.shape[1], block=_BLOCK, epsilon=norm.eps)
    job.dropped_values = round(dropout.p * 2**16)
    draws = [dropout_draws(y)] if dropout.training and dropout.p else []
    return _Residual.apply(job, *(one.contiguous() for one in (x, y, norm.weight, norm.bias, *draws)))


class _Residual(torch.autograd.Function):
    _SAVED = ("normalized", "scales", "gain", "bias", "draws")

    @staticmethod
    def forward(ctx: _Context, job: binding.ResidualWork, x: Tensor, y: Tensor, *others: Tensor) -> Tensor:
        out, normalized, scales = (x.new_empty(shape, dtype=torch.float32) for shape in (x.shape, x.shape, len(x)))
        ctx.job, ctx.dtypes = job, (x.dtype, y.dtype)
        ctx.save_for_backward(normalized, scales, *others)
        saved = dict(zip(_Residual._SAVED, (normalized, scales, *others), strict=False))
        _run("residual", job, -(-len(x) // _BLOCK), x=x, y=y, out=out, **saved)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: _Context, d_out: Tensor) -> tuple[Tensor | None, ...]:
        saved = dict(zip(_Residual._SAVED, ctx.saved_tensors, strict=False))
        d_x, d_y = (d_out.new_empty(d_out.shape, dtype=dtype) for dtype in ctx.dtypes)
        sums = d_out.new_zeros(-(-len(d_out) // _BLOCK), 2, d_out.shape[1])
        _run("residual", ctx.job, len(sums), d_out=d_out.contiguous(), d_x=d_x, d_y=d_y, d_gain_and_bias=sums, **saved)
        return None, d_x, d_y, *sums.sum(0), None  # torch ignores the last where there are no draws


def softmax_gradient(logits: Tensor, labels: Tensor, label_share: float) -> tuple[Tensor, Tensor]:
    """As that of `chunked_loss.py`."""
    if labels.max() >= logits.shape[1]:
        raise IndexError(f"The label {int(labels.max())} is not among the model's {logits.shape[1]} tokens.")
    logits, losses = logits.contiguous(), torch.empty(len(logits), 1, dtype=torch.float32)
    job = binding.SoftmaxWork(width=logits.shape[1], label_share=label_share)
    _run("softmax", job, len(logits), logits=logits, labels=labels.long().contiguous(), losses=losses)
    return losses, logits
