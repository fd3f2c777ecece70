"""Sentences as arrays of terms: the starts of their words, and single letters where a script has no spaces."""

import functools
import itertools
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import regex

from vanilla_transformer.io.languages import LETTER, UNSPACED

_TERM = regex.compile(rf"(?|({LETTER}{{1,5}}){LETTER}*+|({UNSPACED}\p{{M}}*+|[?!:]))")
_MOST_TERMS = 50


@functools.lru_cache(maxsize=2**17)
def _terms_of_word(word: str) -> list[int]:
    return [zlib.crc32(term.encode()) for term in _TERM.findall(word)]


@dataclass(frozen=True)
class Terms:
    """The different terms of each sentence. Every sentence has at least one."""

    KINDS: ClassVar[int] = 2**20  # terms are hashed to so many ids
    ids: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Terms":
        found = (itertools.chain.from_iterable(map(_terms_of_word, text.lower().split())) for text in texts)
        rows = [list(dict.fromkeys(terms))[:_MOST_TERMS] or [0] for terms in found]
        ids = np.fromiter(itertools.chain.from_iterable(rows), np.uint32)
        return cls(ids % np.uint32(cls.KINDS), np.fromiter(map(len, rows), int))

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    def take(self, rows: np.ndarray) -> "Terms":
        lengths = self.lengths[rows]
        offsets = np.repeat(self.starts[rows] - (np.cumsum(lengths) - lengths), lengths)
        return Terms(self.ids[np.arange(lengths.sum()) + offsets], lengths)

    def summed(self, weights: np.ndarray) -> np.ndarray:
        """For each sentence, the sum of its terms' weights."""
        return np.add.reduceat(weights[self.ids], self.starts)
