"""Batches of similar length, for torch."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..model.translation_model import TranslationModel

# A batch of long sentences gets fewer of them, so that memory stays level.
_TOKENS_PER_SENTENCE = 96
_NARROW_MODEL = 256
Batch = TypeVar("Batch")
Result = TypeVar("Result")


def length_sorted_batches(lengths: Sequence[int], batch_size: int) -> Iterator[list[int]]:
    """Indices, longest first: if memory runs out, it does so at once."""
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    start = 0
    while start < len(order):
        size = max(1, min(batch_size, batch_size * _TOKENS_PER_SENTENCE // max(1, lengths[order[start]])))
        yield order[start : start + size]
        start += size


def padded(rows: Sequence[Sequence[int]], model: TranslationModel) -> tuple[Tensor, Tensor]:
    """Token ids and their mask, on the model's device."""
    ids = pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=model.config.pad_token_id)
    mask = torch.arange(ids.shape[1]) < torch.tensor([len(row) for row in rows])[:, None]
    return ids.to(model.device), mask.to(model.device)


def side_by_side(work: Callable[[Batch], Result], batches: Sequence[Batch], model: TranslationModel) -> list[Result]:
    """On a CPU, two batches at a time with half the threads each: a narrow model's steps are too small to share."""
    threads = torch.get_num_threads()
    if model.device.type != "cpu" or model.config.d_model > _NARROW_MODEL or threads < 2 or len(batches) < 2:
        return [work(batch) for batch in batches]
    try:
        with ThreadPoolExecutor(2, initializer=_use_threads, initargs=(threads // 2,)) as pool:
            return list(pool.map(work, batches))
    finally:
        torch.set_num_threads(threads)  # the last value set is also the default of any new thread


def _use_threads(count: int) -> None:
    torch.get_num_threads()  # a thread's first call sets its default, which would undo ours
    torch.set_num_threads(count)
