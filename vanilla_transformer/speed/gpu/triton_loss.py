"""Cross-entropy and its gradient in one visit to the logits."""

import torch
import triton
import triton.language as tl
from torch import Tensor

_BLOCK, _WARPS = 4096, 8


@triton.jit
def _block(row, start, vocab, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    columns = start + tl.arange(0, BLOCK)
    logits = tl.load(row + columns, columns < WIDTH).to(tl.float32)
    return columns, tl.where(columns < vocab, logits, -float("inf"))


@triton.jit
def _kernel(logits, labels, losses, label_share, vocab, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    index = tl.program_id(0).to(tl.int64)
    row, label = logits + index * WIDTH, tl.load(labels + index)
    largest, total = -float("inf"), 0.0
    for start in range(0, WIDTH, BLOCK):
        _, x = _block(row, start, vocab, WIDTH, BLOCK)
        larger = tl.maximum(largest, tl.max(x))
        total = total * tl.exp(largest - larger) + tl.sum(tl.exp(x - larger))
        largest = larger
    normaliser = largest + tl.log(total)
    of_label = tl.load(row + label, label < vocab, float("nan")).to(tl.float32)
    tl.store(losses + index, normaliser - label_share * of_label)
    tl.debug_barrier()  # the label's logit is read before any thread writes over it
    for start in range(0, WIDTH, BLOCK):
        columns, x = _block(row, start, vocab, WIDTH, BLOCK)
        tl.store(row + columns, tl.exp(x - normaliser) - tl.where(columns == label, label_share, 0.0), columns < WIDTH)


def softmax_gradient(logits: Tensor, labels: Tensor, label_share: float, vocab: int) -> tuple[Tensor, Tensor]:
    """As its namesake in `chunked_loss.py`. Columns from `vocab` on are filler, and get no gradient."""
    losses = logits.new_empty(len(logits), 1, dtype=torch.float32)
    with torch.cuda.device_of(logits):
        _kernel[(len(logits),)](logits, labels, losses, label_share, vocab, logits.shape[1], _BLOCK, num_warps=_WARPS)
    return losses, logits
