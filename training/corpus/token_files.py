"""Token ids in a memory-mapped Arrow file, which all processes on a machine share."""

import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path

import datasets
import numpy as np
import pyarrow
from datasets.arrow_writer import ArrowWriter

from .batching import Sentences

_SIDES = ("source", "target")
Rows = Sequence[Sequence[int]]


def write_tokens(path: Path, batches: Iterable[tuple[Rows, Rows]], vocab_size: int) -> None:
    dtype = "uint16" if vocab_size <= 2**16 else "int32"
    features = datasets.Features({side: datasets.List(datasets.Value(dtype)) for side in _SIDES})
    with ArrowWriter(features=features, path=str(path)) as writer:
        for batch in batches:
            writer.write_table(pyarrow.table([_column(rows, dtype) for rows in batch], names=_SIDES))
        writer.finalize()


def _column(rows: Rows, dtype: str) -> pyarrow.ListArray:
    offsets = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    return pyarrow.ListArray.from_arrays(offsets, np.fromiter(itertools.chain.from_iterable(rows), dtype, offsets[-1]))


def read_tokens(path: Path) -> tuple[Sentences, Sentences]:
    table = datasets.Dataset.from_file(str(path)).data
    source, target = (
        Sentences([(chunk.values.to_numpy(), chunk.offsets.to_numpy()) for chunk in table.column(side).chunks])
        for side in _SIDES
    )
    return source, target
