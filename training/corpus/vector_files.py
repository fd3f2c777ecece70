"""Streams word vectors in the text form of word2vec, fastText and GloVe: on each line a word, then its numbers."""

import contextlib
import itertools
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from vanilla_transformer.errors import UserError
from vanilla_transformer.io.lines import read_lines

_HEADER = re.compile(r" *([0-9]{1,12}) +([0-9]{1,6})")
_LARGEST = 1e6
_NOT_TEXT = {
    ".bin": "this is the binary form; give the text form, which usually ends in .vec or .txt",
    ".zip": "unpack this archive, and give the file of the right size from it",
}


def _fields(line: str) -> list[str]:
    """Not `split()`: words in these files hold no-break spaces and the like."""
    return [field for field in line.split(" ") if field]


def _numbers(fields: list[str]) -> np.ndarray | None:
    try:
        return np.array(fields, dtype=np.float64)
    except ValueError:
        return None


class VectorFile:
    """Opening reads only the first lines. `promised` is the header's count of words; `words` counts those read."""

    def __init__(self, path: Path) -> None:
        self.path, self.words = path, 0
        if advice := _NOT_TEXT.get(Path(path.name.lower().removesuffix(".gz")).suffix):
            raise UserError(f"{path}: {advice}.")
        with contextlib.closing(self._lines()) as lines:  # type: ignore[type-var]
            start = list(itertools.islice(lines, 2))
        header = _HEADER.fullmatch(start[0][1]) if start else None
        self.promised = int(header[1]) if header else None
        if not start[bool(header) :]:
            raise UserError(f"{path} holds no vectors.")
        number, line = start[bool(header)]
        numbers = itertools.takewhile(lambda field: _numbers([field]) is not None, reversed(_fields(line)[1:]))
        self.size = int(header[2]) if header else len(list(numbers))
        if self.size < 2:
            raise UserError(
                f"{path}:{number}: expected a word and its numbers, with spaces between them and decimal points "
                f"in them, but found {line[:40]!r}."
            )
        self._vector(number, line)

    def _lines(self) -> Iterator[tuple[int, str]]:
        for number, line in enumerate(read_lines(self.path), 1):
            if line := line.replace("\t", " ").rstrip(" "):
                yield number, line

    def _vector(self, number: int, line: str) -> np.ndarray | None:
        """None for a phrase, which some GloVe files have among their words."""
        fields = _fields(line)[1:]
        vector = _numbers(fields[-self.size :])
        if len(fields) < self.size or (fields[self.size :] and _numbers(fields) is not None):
            raise UserError(f"{self.path}:{number}: found {len(fields)} numbers after the word, expected {self.size}.")
        if vector is None or not (np.abs(vector) < _LARGEST).all():
            raise UserError(
                f"{self.path}:{number}: expected {self.size} numbers such as -0.25 after the word, each below "
                f"{_LARGEST:,.0f} in size, but found {line[:40]!r}."
            )
        return vector if len(fields) == self.size else None

    def vectors(self, is_wanted: Callable[[str], bool]) -> Iterator[tuple[str, np.ndarray]]:
        """Parsing numbers is what takes time, so on other lines they are only counted."""
        self.words = 0
        for number, line in itertools.islice(self._lines(), self.promised is not None, None):
            self.words += 1
            word = line.lstrip(" ").partition(" ")[0]
            if (is_wanted(word) or line.count(" ") < self.size) and (vector := self._vector(number, line)) is not None:
                yield word, vector
