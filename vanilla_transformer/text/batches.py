"""Translates token ids in batches of similar length."""

from collections.abc import Iterator, Sequence

import torch
from torch.nn.utils.rnn import pad_sequence

from ..generation import Request
from ..modeling_vanilla import VanillaTransformerModel
from ..search import Hypothesis

# A batch of long sentences gets fewer of them, so that memory stays level.
_TOKENS_PER_SENTENCE = 96


def length_sorted_batches(lengths: Sequence[int], batch_size: int) -> Iterator[list[int]]:
    """Indices, longest first: if memory runs out, it does so at once."""
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    start = 0
    while start < len(order):
        size = max(1, min(batch_size, batch_size * _TOKENS_PER_SENTENCE // max(1, lengths[order[start]])))
        yield order[start : start + size]
        start += size


def search_all(
    model: VanillaTransformerModel,
    sources: Sequence[Sequence[int]],
    request: Request,
    batch_size: int,
) -> list[list[Hypothesis]]:
    """The best hypotheses for each source, in the order of the sources."""
    best: dict[int, list[Hypothesis]] = {}
    for batch in length_sorted_batches([len(source) for source in sources], batch_size):
        rows = [torch.tensor(sources[index]) for index in batch]
        input_ids = pad_sequence(rows, batch_first=True, padding_value=model.config.pad_token_id)
        mask = torch.arange(input_ids.shape[1]) < torch.tensor([len(row) for row in rows])[:, None]
        results = model._search(input_ids.to(model.device), mask.to(model.device), request)
        best.update(zip(batch, results, strict=True))
    return [best[index] for index in range(len(sources))]
