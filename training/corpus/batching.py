"""Seeded, resumable batches under a token budget.

The plan depends on the corpus, the recipe and the seed alone. Every process works out the same one
and takes its share, so the number of devices changes nothing.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from vanilla_transformer.model.huggingface_calls import IGNORED_LABEL

from ..settings.recipes import Recipe

# Sorting by a blurred length keeps padding low, yet mixes batches anew in each epoch.
_LENGTH_BLUR = 0.2
_CPU_MICRO_BATCH_TOKENS = 3125  # the paper's share for each of its 8 GPUs


class Sentences:
    """Token ids in chunks of (values, offsets), as Arrow stores them. The values may be memory-mapped."""

    def __init__(self, chunks: Sequence[tuple[np.ndarray, np.ndarray]]) -> None:
        self.chunks = chunks
        self.lengths = np.concatenate([np.diff(offsets) for _, offsets in chunks])
        self.first_rows = np.cumsum([0, *(len(offsets) - 1 for _, offsets in chunks)])

    @classmethod
    def of(cls, rows: Sequence[Sequence[int]]) -> "Sentences":
        values = np.fromiter(itertools.chain.from_iterable(rows), dtype=np.int32)
        return cls([(values, np.cumsum([0, *map(len, rows)]))])

    def counts(self, vocab_size: int) -> np.ndarray:
        """How often each token occurs."""
        counts = np.zeros(vocab_size, np.int64)
        for values, ends in self.chunks:  # a large corpus has thousands
            counts += np.bincount(values[ends[0] : ends[-1]], minlength=vocab_size)
        return counts

    def spelt_in_bytes(self, byte_ids: Sequence[int]) -> set[str]:
        """The characters that stand here as bytes, often enough to be learnt. `byte_ids` are the bytes' tokens."""
        characters: Counter[str] = Counter()
        byte_of = dict(zip(byte_ids, range(256), strict=False))
        for values, ends in self.chunks:
            ids = values[ends[0] : ends[-1]]
            characters.update(bytes(map(byte_of.__getitem__, ids[np.isin(ids, byte_ids)].tolist())).decode())
        enough = min(5, len(self.lengths) / 50)
        return {character for character, count in characters.items() if count >= enough}

    def take(self, rows: np.ndarray) -> list[np.ndarray]:
        chunks = np.searchsorted(self.first_rows, rows, side="right") - 1
        places = zip(map(self.chunks.__getitem__, chunks), (rows - self.first_rows[chunks]).tolist(), strict=True)
        return [values[offsets[row] : offsets[row + 1]] for (values, offsets), row in places]

    def padded(self, rows: np.ndarray, padding: int) -> Tensor:
        batch = np.full((len(rows), self.lengths[rows].max()), padding, dtype=np.int64)
        for line, tokens in zip(batch, self.take(rows), strict=True):
            line[: len(tokens)] = tokens
        return torch.from_numpy(batch)


@dataclass(frozen=True)
class MicroBatch:
    """What one device takes at once. The counts spare a GPU from reporting them."""

    input_ids: Tensor
    source_mask: Tensor
    labels: Tensor
    source_tokens: int
    target_tokens: int

    def pieces(self, count: int) -> list["MicroBatch"]:
        if count == 1:
            return [self]
        parts = zip(*(x.chunk(count) for x in (self.input_ids, self.source_mask, self.labels)), strict=True)
        return [MicroBatch(x, real, y, int(real.sum()), int((y != IGNORED_LABEL).sum())) for x, real, y in parts]


@dataclass(frozen=True)
class TokenPairs:
    """A tokenised corpus. `parts` gives the number of pairs and the weight of each corpus in it, in order."""

    source: Sentences
    target: Sentences
    parts: Sequence[tuple[int, float]] = ()
    lessons: int = 0  # how many of the pairs we made

    def __len__(self) -> int:
        return len(self.source.lengths)

    def draw_epoch(self, generator: np.random.Generator) -> np.ndarray:
        """Each pair as often as its corpus's weight says; a fraction is a fresh sample in each epoch."""
        rows, start = [], 0
        for count, weight in self.parts or [(len(self), 1.0)]:
            repeats, extra = divmod(max(1, round(count * weight)), count)
            rows += [np.arange(start, start + count)] * repeats + [start + generator.choice(count, extra, False)]
            start += count
        return np.concatenate(rows)

    def cut(self, rows: np.ndarray, budget: int) -> list[np.ndarray]:
        """Runs of `rows` with at most `budget` real tokens on either side, or else one pair."""
        totals = [np.cumsum(np.append(0, side.lengths[rows])) for side in (self.source, self.target)]
        runs, start = [], 0
        while start < len(rows):
            end = min(int(np.searchsorted(total, total[start] + budget, side="right")) - 1 for total in totals)
            runs.append(rows[start : max(end, start + 1)])
            start += len(runs[-1])
        return runs

    def split(self, rows: np.ndarray, budget: int) -> list[np.ndarray]:
        """Nearly equal runs of about `budget` tokens: eight devices should not wait for a ninth scrap."""
        tokens = max(int(side.lengths[rows].sum()) for side in (self.source, self.target))
        return np.array_split(rows, min(len(rows), -(-tokens // budget)))

    def micro_batch(self, rows: np.ndarray, pad_token: int) -> MicroBatch:
        input_ids, lengths = self.source.padded(rows, pad_token), self.source.lengths[rows]
        mask = torch.from_numpy(np.arange(input_ids.shape[1]) < lengths[:, None])
        labels = self.target.padded(rows, IGNORED_LABEL)
        return MicroBatch(input_ids, mask, labels, int(lengths.sum()), int(self.target.lengths[rows].sum()))


def plan_epoch(pairs: TokenPairs, batch_tokens: int, seed: int, epoch: int) -> list[np.ndarray]:
    """The rows of each update of one epoch."""
    generator = np.random.default_rng([seed, epoch])
    rows = pairs.draw_epoch(generator)
    lengths = np.maximum(pairs.source.lengths[rows], pairs.target.lengths[rows])
    blurred = lengths * (1 + _LENGTH_BLUR * generator.random(len(rows)))
    updates = pairs.cut(rows[np.argsort(blurred, kind="stable")], batch_tokens)
    return [updates[index] for index in generator.permutation(len(updates))]


@dataclass(frozen=True)
class Update:
    """One process's share of an update, as (number, micro-batch); the rest describes the whole update."""

    micro_batches: list[tuple[int, MicroBatch]]
    target_tokens: int
    next_position: tuple[int, int]
    epochs_done: float = 0.0


# Gives the pairs of these rows in a changed form, drawn by the generator, at this point of the run in epochs.
Augmentation = Callable[[TokenPairs, np.ndarray, np.random.Generator, float], TokenPairs]


def updates_from(
    position: tuple[int, int],
    pairs: TokenPairs,
    recipe: Recipe,
    pad_token: int,
    rank: int = 0,
    processes: int = 1,
    vary: Augmentation | None = None,
) -> Iterator[Update]:
    """Endless updates, starting at (epoch, update within it)."""
    (first_epoch, skipped), seed = position, recipe.optimisation.seed
    for epoch in itertools.count(first_epoch):
        plan = plan_epoch(pairs, recipe.optimisation.batch_tokens, seed, epoch)
        for index in range(skipped if epoch == first_epoch else 0, len(plan)):
            drawn, rows, epochs_done = pairs, plan[index], epoch + index / len(plan)
            if vary:
                drawn = vary(pairs, rows, np.random.default_rng([seed, epoch, index + 1]), epochs_done)
                rows = np.arange(len(drawn))
            runs = drawn.split(rows, recipe.run.micro_batch_tokens or _CPU_MICRO_BATCH_TOKENS)
            yield Update(
                [(number, drawn.micro_batch(runs[number], pad_token)) for number in range(rank, len(runs), processes)],
                int(drawn.target.lengths[rows].sum()),
                (epoch, index + 1) if index + 1 < len(plan) else (epoch + 1, 0),
                epochs_done,
            )


def prefetched(updates: Iterator[Update]) -> Generator[Update, None, None]:
    """Builds each update while the one before it is being trained on."""
    with ThreadPoolExecutor(max_workers=1) as worker:
        coming = worker.submit(next, updates)
        while True:
            update, coming = coming.result(), worker.submit(next, updates)
            yield update
