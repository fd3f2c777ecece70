"""Converts between a padded batch, (batch, length, ...), and its real tokens, (rows, ...)."""

from typing import Any

import torch
from torch import Tensor

# Matrix libraries build a kernel for each new shape, which costs more than a few filler rows.
ROW_MULTIPLE = 32


class GatherRows(torch.autograd.Function):
    """`x[index]`, where `inverse` undoes `index`; rows in `unused` get no gradient.

    Autograd would sum the gradient into place, which is several times slower than a gather.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, index: Tensor, inverse: Tensor, unused: Tensor) -> Tensor:
        ctx.save_for_backward(inverse, unused)
        return x.index_select(0, index)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        inverse, unused = ctx.saved_tensors
        return gradient.index_select(0, inverse).index_fill_(0, unused, 0), None, None, None


class Packing:
    """Where the real tokens of one batch are.

    Packed tensors hold the real tokens in order, then filler rows that nothing reads.

    Args:
        real: (batch, length), True at real tokens; None treats every position as real.
        count: The number of real tokens. Giving it spares a GPU from waiting for the count.
    """

    def __init__(self, batch: int, length: int, real: Tensor | None = None, count: int | None = None) -> None:
        self.batch, self.length, self.real = batch, length, real
        self.count = batch * length
        if real is None:
            return
        flat = real.flatten()
        self.count = int(flat.sum()) if count is None else count
        rows = self.count if 0 < self.count < ROW_MULTIPLE else max(1, -(-self.count // ROW_MULTIPLE)) * ROW_MULTIPLE
        self.place_of_row = torch.nonzero_static(flat, size=rows, fill_value=0).squeeze(1)
        self.row_of_place = (flat.cumsum(0) - 1).clamp_(min=0)
        self.padding = torch.nonzero_static(~flat, size=batch * length - self.count).squeeze(1)
        self.filler = torch.arange(self.count, rows, device=real.device)

    def pack(self, padded: Tensor, filler: int | None = None) -> Tensor:
        flat = padded.flatten(0, 1)
        if self.real is None:
            return flat
        rows = GatherRows.apply(flat, self.place_of_row, self.row_of_place, self.padding)
        return rows if filler is None else rows.index_fill_(0, self.filler, filler)

    def spread(self, rows: Tensor) -> Tensor:
        """Back to (batch, length, ...), with arbitrary finite values in the padding: mask them."""
        if self.real is not None:
            rows = GatherRows.apply(rows, self.row_of_place, self.place_of_row, self.filler)
        return rows.unflatten(0, (self.batch, self.length))

    def unpack(self, rows: Tensor) -> Tensor:
        """Back to (batch, length, ...), with zeros in the padding."""
        if self.real is not None:
            rows = GatherRows.apply(rows, self.row_of_place, self.place_of_row, self.filler)
            rows = rows.index_fill_(0, self.padding, 0)
        return rows.unflatten(0, (self.batch, self.length))


def pack_source(inputs: Tensor, attention_mask: Tensor | None, count: int | None = None) -> Packing:
    """`inputs` is any tensor that starts with (batch, length)."""
    if attention_mask is not None and attention_mask.shape != inputs.shape[:2]:
        shapes = f"{tuple(attention_mask.shape)}, but the source has {tuple(inputs.shape[:2])}"
        raise ValueError(f"attention_mask has the shape {shapes}.")
    return Packing(inputs.shape[0], inputs.shape[1], None if attention_mask is None else attention_mask.bool(), count)
