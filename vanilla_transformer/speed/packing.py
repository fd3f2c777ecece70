"""Converts between a padded batch, (batch, length, ...), and its real tokens, (rows, ...)."""

import functools
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ..model.huggingface_calls import IGNORED_LABEL

# Matrix libraries build a kernel for each new shape, which costs more than a few filler rows.
_ROW_MULTIPLE = 32


class _GatherRows(torch.autograd.Function):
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


class _Layout(NamedTuple):
    """Indices between packed rows and the places of a flattened, padded tensor."""

    place_of_row: Tensor
    row_of_place: Tensor
    padding: Tensor
    filler: Tensor

    def pack(self, places: Tensor) -> Tensor:
        return _GatherRows.apply(places, self.place_of_row, self.row_of_place, self.padding)

    def spread(self, rows: Tensor) -> Tensor:
        return _GatherRows.apply(rows, self.row_of_place, self.place_of_row, self.filler)


class Packing:
    """Packed tensors hold the real tokens of one batch in order, then filler rows that nothing reads.

    Args:
        real: (batch, length), True at real tokens.
        count: The number of real tokens. Giving it spares a GPU from waiting for the count.
    """

    def __init__(self, real: Tensor, count: int | None = None) -> None:
        self.real, (self.batch, self.length), flat = real, real.shape, real.flatten()
        self.count = count = int(flat.sum()) if count is None else count
        self.rows = count if 0 < count < _ROW_MULTIPLE else max(1, -(-count // _ROW_MULTIPLE)) * _ROW_MULTIPLE
        places = flat.to(torch.int8).argsort(descending=True, stable=True)  # the real ones first
        self._tokens = _Layout(
            F.pad(places[:count], (0, self.rows - count)),
            (flat.cumsum(0) - 1).clamp_(min=0),
            places[count:],
            torch.arange(count, self.rows, device=real.device),
        )
        self._heads: dict[tuple[int, int], _Layout] = {}

    @functools.cached_property
    def offsets(self) -> Tensor:
        """Where each sentence's rows start, then where the filler rows start and end."""
        return F.pad(F.pad(self.real.sum(1).cumsum(0), (1, 0)), (0, 1), value=self.rows).to(torch.int32)

    def pack(self, padded: Tensor) -> Tensor:
        return self._tokens.pack(padded.flatten(0, 1))

    def pack_labels(self, labels: Tensor) -> Tensor:
        return self.pack(labels).index_fill_(0, self._tokens.filler, IGNORED_LABEL)

    def spread(self, rows: Tensor) -> Tensor:
        """Back to (batch, length, ...), with arbitrary finite values in the padding: mask them."""
        return self._tokens.spread(rows).unflatten(0, self.real.shape)

    def unpack(self, rows: Tensor) -> Tensor:
        """Back to (batch, length, ...), with zeros in the padding."""
        return self._tokens.spread(rows).index_fill_(0, self._tokens.padding, 0).unflatten(0, self.real.shape)

    def spread_heads(self, rows: Tensor, heads: int, *sizes: int) -> list[Tensor]:
        """(rows, heads * sum(sizes)) -> one (batch, heads, length, size) for each size, if possible in one gather."""
        if len(set(sizes)) > 1:
            parts = rows.split([heads * size for size in sizes], dim=1)
            return [self.spread_heads(part, heads, size)[0] for part, size in zip(parts, sizes, strict=True)]
        places = self._head_layout(len(sizes), heads).spread(rows.reshape(-1, sizes[0]))
        shape = self.batch, heads, self.length, sizes[0]
        return list(places.view(-1, *shape).unbind()) if sizes[1:] else [places.view(shape)]

    def pack_heads(self, heads: Tensor) -> Tensor:
        """(batch, heads, length, size) -> (rows, heads * size)"""
        return self._head_layout(1, heads.shape[1]).pack(heads.flatten(0, 2)).view(self.rows, -1)

    def _head_layout(self, parts: int, heads: int) -> _Layout:
        """Between packed (rows, parts, heads) and padded (parts, batch, heads, length)."""
        if (parts, heads) not in self._heads:
            tokens, device = self._tokens, self.real.device
            packed = torch.arange(self.rows * parts * heads, device=device).view(-1, parts, heads)
            padded = torch.arange(self.real.numel() * parts * heads, device=device)
            padded = padded.view(parts, self.batch, heads, -1).permute(1, 3, 0, 2).reshape(-1, parts, heads)
            self._heads[parts, heads] = _Layout(
                padded[tokens.place_of_row].flatten(),
                packed[tokens.row_of_place].view(self.batch, -1, parts, heads).permute(2, 0, 3, 1).flatten(),
                padded[tokens.padding].flatten(),
                packed[tokens.filler].flatten(),
            )
        return self._heads[parts, heads]
