"""Sentence pairs, and for each word or pair of words the sources that have it. The arrays can be memory-mapped."""

import itertools
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash

from ..io.pairs import Pair
from .words import plain_spelling, words_of

VERSION = 1  # raise this when the arrays, or the words, change
_CHUNK, _SEPARATOR = 10_000, b"\xff"  # no UTF-8 text has that byte
_ROW_BITS = np.uint64(32)


def _key(source: str) -> int:
    return xxhash.xxh3_64_intdigest(plain_spelling(source).encode(errors="replace"))


def postings_of(sentences: Sequence[Sequence[str]], first_row: int = 0) -> np.ndarray:
    """Sorted, and each once: the hash of a word or of two neighbours in the upper 32 bits, and the row below it."""
    words = np.fromiter(map(zlib.crc32, map(str.encode, itertools.chain.from_iterable(sentences))), np.uint32)
    rows = np.repeat(np.arange(len(sentences), dtype=np.uint64) + np.uint64(first_row), list(map(len, sentences)))
    is_pair = rows[1:] == rows[:-1]
    terms = np.append(words, (words[:-1] * np.uint32(0x9E3779B1) + words[1:])[is_pair])
    postings = np.sort(terms.astype(np.uint64) << _ROW_BITS | np.append(rows, rows[1:][is_pair]))
    return postings[np.append(True, postings[1:] != postings[:-1])] if len(postings) else postings


class Index(NamedTuple):
    text: np.ndarray  # the bytes of all pairs
    offsets: np.ndarray  # where each pair starts in them, and where the last ends
    sizes: np.ndarray  # the words of each source
    keys: np.ndarray  # the hashes of the sources' plain spellings, sorted
    key_rows: np.ndarray
    postings: np.ndarray

    @classmethod
    def of(cls, pairs: Iterable[Pair]) -> "Index":
        """Of several translations of one source, the last is kept, since tools add theirs last."""
        records = {
            _key(source): _SEPARATOR.join(side.strip().encode(errors="replace") for side in (source, target))
            for source, target in pairs
            if source.strip() and target.strip()
        }
        keys, offsets = np.fromiter(records, np.uint64), np.cumsum([0, *map(len, records.values())])
        text, key_rows = np.frombuffer(b"".join(records.values()), np.uint8), np.argsort(keys)
        del records
        index = cls(text, offsets, np.zeros(len(keys), np.int32), keys[key_rows], key_rows, keys[:0])
        chunks = [index.postings]
        for start in range(0, len(keys), _CHUNK):
            sources = [words_of(index.pair(row).source) for row in range(start, min(start + _CHUNK, len(keys)))]
            index.sizes[start : start + _CHUNK] = list(map(len, sources))
            chunks.append(postings_of(sources, start))
        postings = np.concatenate(chunks)
        postings.sort()
        return index._replace(postings=postings)

    def save(self, folder: Path) -> None:
        for name, array in self._asdict().items():
            np.save(folder / f"{name}.npy", array)

    @classmethod
    def load(cls, folder: Path) -> "Index":
        return cls(*(np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r")) for name in cls._fields))

    def pair(self, row: int) -> Pair:
        source, target = self.text[self.offsets[row] : self.offsets[row + 1]].tobytes().split(_SEPARATOR)
        return Pair(source.decode(), target.decode())

    def exact(self, source: str) -> Pair | None:
        key = np.uint64(_key(source))
        place = self.keys.searchsorted(key)
        return self.pair(self.key_rows[place]) if place < len(self.keys) and self.keys[place] == key else None

    def ranges(self, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where the postings of each term start and end. Terms are as `postings_of` gives them for row 0."""
        return self.postings.searchsorted(terms), self.postings.searchsorted(terms | np.uint64(2**32 - 1))

    def has(self, rows: np.ndarray, terms: np.ndarray) -> np.ndarray:
        """(rows, terms)"""
        wanted = terms[:, None] | rows.astype(np.uint64)
        return (self.postings.take(self.postings.searchsorted(wanted), mode="clip") == wanted).T
