"""Equation 1 on packed rows, by the method of FlashAttention (Dao et al., 2022).

The usual kernels work in tiles of 128 positions, of which a sentence fills a fifth. Here one small program takes
one head of one sentence. No two programs add to the same number, so every run gives the same result.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

HEAD_SIZES = (16, 32, 64, 128)
_BLOCK, _WARPS = 32, 2


@triton.jit
def _span(offsets, HEADS: tl.constexpr):
    sentence = tl.program_id(0) // HEADS
    return tl.load(offsets + sentence), tl.load(offsets + sentence + 1)


@triton.jit
def _tile(rows, stride, HEADS: tl.constexpr, SIZE: tl.constexpr):
    """Where this program's head lies in these rows."""
    return rows[:, None].to(tl.int64) * stride + tl.program_id(0) % HEADS * SIZE + tl.arange(0, SIZE)[None, :]


@triton.jit
def _scores(q, k, queries, keys, keys_end, scale, CAUSAL: tl.constexpr):
    allowed = keys[None, :] < keys_end
    if CAUSAL:
        allowed = allowed & (keys[None, :] <= queries[:, None])
    return tl.where(allowed, tl.dot(q, tl.trans(k)) * scale, -float("inf"))


@triton.jit
def _forward(
    Q, K, V, Out, Normalisers, query_offsets, key_offsets, q_stride, k_stride, scale,
    HEADS: tl.constexpr, SIZE: tl.constexpr, CAUSAL: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    queries_start, queries_end = _span(query_offsets, HEADS)
    keys_start, keys_end = _span(key_offsets, HEADS)
    for first_query in range(queries_start, queries_end, BLOCK):
        queries = first_query + tl.arange(0, BLOCK)
        is_query = queries < queries_end
        q = tl.load(Q + _tile(queries, q_stride, HEADS, SIZE), is_query[:, None], 0.0)
        largest, total = tl.full([BLOCK], -float("inf"), tl.float32), tl.zeros([BLOCK], tl.float32)
        out = tl.zeros([BLOCK, SIZE], tl.float32)
        for first_key in range(keys_start, first_query + 1 if CAUSAL else keys_end, BLOCK):
            keys = first_key + tl.arange(0, BLOCK)
            at, is_key = _tile(keys, k_stride, HEADS, SIZE), keys[:, None] < keys_end
            k, v = tl.load(K + at, is_key, 0.0), tl.load(V + at, is_key, 0.0)
            scores = _scores(q, k, queries, keys, keys_end, scale, CAUSAL)
            larger = tl.maximum(largest, tl.max(scores, 1))
            weights, shrink = tl.exp(scores - larger[:, None]), tl.exp(largest - larger)
            total = total * shrink + tl.sum(weights, 1)
            out = out * shrink[:, None] + tl.dot(weights.to(v.dtype), v)
            largest = larger
        total = tl.maximum(total, 1.0)  # it is less only in filler rows, which may have no keys
        tl.store(Out + _tile(queries, HEADS * SIZE, HEADS, SIZE), out / total[:, None], is_query[:, None])
        tl.store(Normalisers + queries * HEADS + tl.program_id(0) % HEADS, largest + tl.log(total), is_query)


@triton.jit
def _tile_gradients(
    Q, K, V, Out, Normalisers, DOut, queries, keys, queries_end, keys_end, q_stride, k_stride, scale,
    HEADS: tl.constexpr, SIZE: tl.constexpr, CAUSAL: tl.constexpr,
):  # fmt: skip
    """What these queries and keys add to the gradients of Q, K and V. The compiler drops what a caller ignores."""
    is_query, is_key = queries < queries_end, keys[:, None] < keys_end
    at, out_at = _tile(keys, k_stride, HEADS, SIZE), _tile(queries, HEADS * SIZE, HEADS, SIZE)
    q = tl.load(Q + _tile(queries, q_stride, HEADS, SIZE), is_query[:, None], 0.0)
    k, v = tl.load(K + at, is_key, 0.0), tl.load(V + at, is_key, 0.0)
    out, d_out = tl.load(Out + out_at, is_query[:, None], 0.0), tl.load(DOut + out_at, is_query[:, None], 0.0)
    normalisers = tl.load(Normalisers + queries * HEADS + tl.program_id(0) % HEADS, is_query, 0.0)
    weights = tl.exp(_scores(q, k, queries, keys, keys_end, scale, CAUSAL) - normalisers[:, None])
    mean = tl.sum(out.to(tl.float32) * d_out.to(tl.float32), 1)
    d_scores = (weights * (tl.dot(d_out, tl.trans(v)) - mean[:, None]) * scale).to(q.dtype)
    return tl.dot(d_scores, k), tl.dot(tl.trans(d_scores), q), tl.dot(tl.trans(weights.to(q.dtype)), d_out)


@triton.jit
def _backward(
    Q, K, V, Out, Normalisers, DOut, DQ, DK, DV, query_offsets, key_offsets, q_stride, k_stride, scale,
    HEADS: tl.constexpr, SIZE: tl.constexpr, CAUSAL: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    queries_start, queries_end = _span(query_offsets, HEADS)
    keys_start, keys_end = _span(key_offsets, HEADS)
    for first_key in range(keys_start, keys_end, BLOCK):
        keys = first_key + tl.arange(0, BLOCK)
        d_k, d_v = tl.zeros([BLOCK, SIZE], tl.float32), tl.zeros([BLOCK, SIZE], tl.float32)
        for first_query in range(first_key if CAUSAL else queries_start, queries_end, BLOCK):
            _, to_k, to_v = _tile_gradients(
                Q, K, V, Out, Normalisers, DOut, first_query + tl.arange(0, BLOCK), keys, queries_end, keys_end,
                q_stride, k_stride, scale, HEADS, SIZE, CAUSAL,
            )  # fmt: skip
            d_k, d_v = d_k + to_k, d_v + to_v
        tl.store(DK + _tile(keys, k_stride, HEADS, SIZE), d_k, keys[:, None] < keys_end)
        tl.store(DV + _tile(keys, k_stride, HEADS, SIZE), d_v, keys[:, None] < keys_end)
    for first_query in range(queries_start, queries_end, BLOCK):
        queries, d_q = first_query + tl.arange(0, BLOCK), tl.zeros([BLOCK, SIZE], tl.float32)
        for first_key in range(keys_start, first_query + 1 if CAUSAL else keys_end, BLOCK):
            d_q += _tile_gradients(
                Q, K, V, Out, Normalisers, DOut, queries, first_key + tl.arange(0, BLOCK), queries_end, keys_end,
                q_stride, k_stride, scale, HEADS, SIZE, CAUSAL,
            )[0]  # fmt: skip
        tl.store(DQ + _tile(queries, q_stride, HEADS, SIZE), d_q, queries[:, None] < queries_end)


def _q_k_v(projections: Any) -> list[Tensor]:
    width = sum(projection.shape[1] for projection in projections) // 3
    return [
        part
        for projection in projections
        for part in projection.split_with_sizes([width] * (projection.shape[1] // width), 1)
    ]


class PackedAttention(torch.autograd.Function):
    """`projections` hold Q, K and V side by side, in one tensor or two. Sentence i has the rows offsets[i : i + 2]."""

    @staticmethod
    def forward(
        ctx: Any, offsets: tuple[Tensor, Tensor], heads: int, scale: float, causal: bool, *projections: Tensor
    ) -> Tensor:
        q, k, v = _q_k_v(projections)
        out, normalisers = q.new_empty(q.shape), q.new_empty(len(q), heads, dtype=torch.float32)
        ctx.grid = ((len(offsets[0]) - 1) * heads,)
        ctx.arguments = *offsets, q.stride(0), k.stride(0), scale, heads, q.shape[1] // heads, causal, _BLOCK
        with torch.cuda.device_of(q):
            _forward[ctx.grid](q, k, v, out, normalisers, *ctx.arguments, num_warps=_WARPS, num_stages=1)
        ctx.save_for_backward(out, normalisers, *projections)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        out, normalisers, *projections = ctx.saved_tensors
        gradients = [torch.empty_like(projection) for projection in projections]
        tensors = *_q_k_v(projections), out, normalisers, d_out.contiguous(), *_q_k_v(gradients)
        _backward[ctx.grid](*tensors, *ctx.arguments, num_warps=_WARPS, num_stages=1)
        return None, None, None, None, *gradients
