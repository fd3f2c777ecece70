"""LayerNorm(x + Dropout(y)) in one pass. It works in float32, and stores its result in the precision of y."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

_ROWS_PER_PROGRAM = 16  # in the backward pass, which sums the gradients of the gain and the bias over them
_PER_WARP = 256


@triton.jit
def _dropout(x, seed, row, rate, BLOCK: tl.constexpr):
    a, b, c, d = tl.rand4x(tl.load(seed), (row * (BLOCK // 4) + tl.arange(0, BLOCK // 4)).to(tl.int32))
    return tl.where(tl.interleave(tl.interleave(a, b), tl.interleave(c, d)) >= rate, x * (1 / (1 - rate)), 0.0)


@triton.jit
def _forward(X, Y, Gain, Bias, Out, Normal, Scales, seed, rate, epsilon, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    row, columns = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    at, inside = row * WIDTH + columns, columns < WIDTH
    y = _dropout(tl.load(Y + at, inside, 0.0).to(tl.float32), seed, row, rate, BLOCK)
    total = tl.load(X + at, inside, 0.0).to(tl.float32) + y
    centred = tl.where(inside, total - tl.sum(total) / WIDTH, 0.0)
    scale = tl.rsqrt(tl.sum(centred * centred) / WIDTH + epsilon)
    normal = centred * scale
    tl.store(Scales + row, scale)
    tl.store(Normal + at, normal, inside)
    tl.store(Out + at, normal * tl.load(Gain + columns, inside) + tl.load(Bias + columns, inside), inside)


@triton.jit(do_not_specialize=["rows"])
def _backward(
    DOut, Gain, Normal, Scales, DX, DY, Sums, seed, rate, rows,
    WIDTH: tl.constexpr, BLOCK: tl.constexpr, ROWS: tl.constexpr,
):  # fmt: skip
    program, columns = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    inside = columns < WIDTH
    gain = tl.load(Gain + columns, inside, 0.0).to(tl.float32)
    d_gain, d_bias = tl.zeros([BLOCK], tl.float32), tl.zeros([BLOCK], tl.float32)
    for row in range(program * ROWS, tl.minimum(rows, (program + 1) * ROWS)):
        at = row * WIDTH + columns
        d_out, normal = tl.load(DOut + at, inside, 0.0).to(tl.float32), tl.load(Normal + at, inside, 0.0).to(tl.float32)
        d_gain, d_bias, d_normal = d_gain + d_out * normal, d_bias + d_out, d_out * gain
        d_total = (d_normal - (tl.sum(d_normal) + normal * tl.sum(d_normal * normal)) / WIDTH) * tl.load(Scales + row)
        tl.store(DX + at, d_total, inside)
        tl.store(DY + at, _dropout(d_total, seed, row, rate, BLOCK), inside)
    tl.store(Sums + 2 * program * WIDTH + columns, d_gain, inside)
    tl.store(Sums + (2 * program + 1) * WIDTH + columns, d_bias, inside)


def _sizes(width: int) -> dict[str, int]:
    block = max(16, 1 << (width - 1).bit_length())
    return {"WIDTH": width, "BLOCK": block, "num_warps": min(16, max(1, block // _PER_WARP))}


class _AddAndNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, y: Tensor, gain: Tensor, bias: Tensor, rate: float, epsilon: float) -> Tensor:
        out, normal, scales = torch.empty_like(y), torch.empty_like(y), y.new_empty(len(y), dtype=torch.float32)
        # From torch's generator, so that seeding and gradient checkpointing work as with its own dropout.
        seed = torch.randint(2**62, (1,), device=y.device) if rate else y.new_empty(1, dtype=torch.long)
        with torch.cuda.device_of(y):
            _forward[(len(y),)](x, y, gain, bias, out, normal, scales, seed, rate, epsilon, **_sizes(y.shape[1]))
        ctx.save_for_backward(gain, normal, scales, seed)
        ctx.rate, ctx.x_dtype = rate, x.dtype
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        gain, normal, scales, seed = ctx.saved_tensors
        (rows, width), programs = normal.shape, -(-len(normal) // _ROWS_PER_PROGRAM)
        d_x, d_y = torch.empty_like(normal, dtype=ctx.x_dtype), torch.empty_like(normal)
        sums = scales.new_empty(programs, 2, width)
        tensors = d_out.contiguous(), gain, normal, scales, d_x, d_y, sums, seed
        _backward[(programs,)](*tensors, ctx.rate, rows, ROWS=_ROWS_PER_PROGRAM, **_sizes(width))
        return d_x, d_y, *sums.sum(0).unbind(), None, None


class _Deferred(NamedTuple):
    """Stands for `x + Dropout(y)`, which the norm will work out."""

    y: Tensor
    rate: float
    x: Tensor | None = None

    def __radd__(self, x: Tensor) -> "_Deferred":
        return _Deferred(self.y, self.rate, x)


def deferred_dropout(module: nn.Dropout) -> Callable[[Tensor], _Deferred]:
    return lambda y: _Deferred(y, float(module.p * module.training))


def add_and_norm(module: nn.LayerNorm) -> Callable[[_Deferred], Tensor]:
    return lambda total: _AddAndNorm.apply(total.x, total.y, module.weight, module.bias, total.rate, module.eps)
