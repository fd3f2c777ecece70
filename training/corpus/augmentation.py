"""Shows the same pairs in new forms, which makes a small corpus go further."""

import itertools
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from ..settings.recipes import Recipe
from .batching import Sentences, TokenPairs

_MOST_JOINED, _LONGEST_JOINED = 4, 160  # sentences, tokens
Rows = list[np.ndarray]


@dataclass(frozen=True)
class Augmenter:
    """`parts` are as `merge_parts` gives them. `tags` may lead a source, `stops` end one, `limit` is a length."""

    recipe: Recipe
    parts: np.ndarray
    tags: Collection[int]
    stops: Collection[int]
    limit: int

    def __call__(
        self, pairs: TokenPairs, rows: np.ndarray, generator: np.random.Generator, epochs: float
    ) -> TokenPairs:
        settings, sides = self.recipe.optimisation, [pairs.source.take(rows), pairs.target.take(rows)]
        if generator.random() < settings.joined_fraction:
            room = min(self.limit, _LONGEST_JOINED) // max(map(len, itertools.chain(*sides)))
            sides = self._joined(sides[0], sides[1], max(1, min(room, int(generator.integers(2, _MOST_JOINED + 1)))))
        rate = settings.subword_dropout * self.recipe.ramp(epochs)
        source, target = (self._unmerged(side, rate, generator) for side in sides)
        return TokenPairs(source, target)

    def _joined(self, sources: Rows, targets: Rows, count: int) -> list[Rows]:
        """Every `count` pairs with the same tag become one, so that a corpus of short sentences teaches long ones."""
        by_tag: dict[int | None, list[int]] = {}
        for row, source in enumerate(sources):
            by_tag.setdefault(int(source[0]) if source[0] in self.tags else None, []).append(row)
        joined: list[Rows] = [[], []]
        for tag, rows in by_tag.items():
            for group in (rows[start : start + count] for start in range(0, len(rows), count)):
                joined[0].append(self._run_on([sources[row] for row in group], skipped=int(tag is not None)))
                joined[1].append(self._run_on([targets[row] for row in group], skipped=0))
        return joined

    def _run_on(self, rows: Rows, skipped: int) -> np.ndarray:
        """Without the full stops between them, from which a model would learn only to write more short sentences."""
        inner = [row[: -2 if len(row) > 2 and row[-2] in self.stops else -1] for row in rows[:-1]]
        return np.concatenate([rows[0][:skipped], *(row[skipped:] for row in [*inner, rows[-1]])])

    def _unmerged(self, rows: Rows, rate: float, generator: np.random.Generator) -> Sentences:
        """BPE-dropout on token ids: the library's own cannot be seeded. A token's last merge is undone, and so on."""
        tokens, offsets = whole = np.concatenate(rows), np.cumsum([0, *map(len, rows)])
        is_open = np.ones(len(tokens), bool)
        while (splits := is_open & (self.parts[tokens, 0] >= 0) & (generator.random(len(tokens)) < rate)).any():
            halves = self.parts[tokens[splits]].ravel()
            offsets = offsets + np.append(0, splits.cumsum())[offsets]
            tokens, is_open = tokens.repeat(1 + splits), splits.repeat(1 + splits)
            tokens[is_open] = halves
        return Sentences([(tokens, offsets) if np.diff(offsets).max() <= self.limit else whole])
