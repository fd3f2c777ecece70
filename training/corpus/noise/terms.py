"""Sentences as arrays of terms: the starts of their words, and single letters where a script has no spaces."""

import functools
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import regex

from vanilla_transformer.io.languages import LETTER, UNSPACED

_STEM, _MOST_TERMS = 5, 60  # letters of a word, and terms of a sentence
_OTHER, _IN_WORD, _ALONE = range(3)


@functools.cache
def _roles() -> np.ndarray:
    """For each code point. Whole batches are then cut in NumPy, which lets other threads run."""
    characters, roles = "".join(map(chr, range(sys.maxunicode + 1))), np.full(sys.maxunicode + 1, _OTHER, np.uint8)
    for role, pattern in ((_IN_WORD, f"{LETTER}+"), (_ALONE, rf"(?:(?!\p{{M}}){UNSPACED}|[?!:])+")):
        for run in regex.finditer(pattern, characters):
            roles[run.start() : run.end()] = role
    return roles


def _hashed_terms(text: str) -> tuple[np.ndarray, np.ndarray]:
    """Gives where each term starts, and its hash."""
    codes = np.frombuffer(f" {text}{' ' * _STEM}".encode("utf-32-le", "replace"), np.uint32)
    roles = _roles().take(codes)
    starts = np.flatnonzero((roles[1:] == _ALONE) | ((roles[1:] == _IN_WORD) & (roles[:-1] != _IN_WORD)))
    hashes, goes_on = codes[1:].take(starts), roles[1:].take(starts) == _IN_WORD
    for place in range(2, _STEM + 1):
        goes_on &= roles[place:].take(starts) == _IN_WORD
        hashes = hashes * np.uint32(0x01000193) + codes[place:].take(starts) * goes_on
    return starts, (hashes ^ hashes >> 15) * np.uint32(0x9E3779B1)


@dataclass(frozen=True)
class Terms:
    """The different terms of each sentence. Every sentence has at least one."""

    BITS: ClassVar[int] = 20
    KINDS: ClassVar[int] = 2**BITS  # terms are hashed to so many ids
    ids: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Terms":
        lower = [text.lower() for text in texts]
        starts, hashes = _hashed_terms(" ".join(lower))
        firsts = starts.searchsorted(np.cumsum([0, *(len(text) + 1 for text in lower)]))
        counts = np.diff(firsts)
        rows = np.repeat(np.arange(len(texts)), counts)
        keys = (rows << cls.BITS | hashes >> (32 - cls.BITS))[np.arange(len(rows)) - firsts[rows] < _MOST_TERMS]
        keys = np.sort(np.append(keys, np.flatnonzero(counts == 0) << cls.BITS))
        keys = keys[np.diff(keys, prepend=-1) > 0]
        return cls((keys % cls.KINDS).astype(np.uint32), np.bincount(keys >> cls.BITS))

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
