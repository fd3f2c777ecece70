"""Tells whether a model was trained on a sentence, without storing any."""

import unicodedata
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import regex

FILE = "source_checksums.npy"
_NOT_WORDS = regex.compile(r"[^ \p{L}\p{M}\p{N}]+")


def normalised(text: str) -> str:
    """Its words alone, in lower case and in one normal form. A text without any stays as it is."""
    return " ".join(_NOT_WORDS.sub(" ", unicodedata.normalize("NFKC", text).casefold()).split()) or text


def checksum(text: str) -> int:
    """With 32 bits, one sentence in a thousand seems to be among 4 million by chance."""
    return zlib.crc32(normalised(text).encode(errors="replace"))


def count_seen(folder: Path, sources: Sequence[str]) -> int:
    """How many of them the run in this folder was trained on. Without a record, none."""
    if not (folder / FILE).is_file():
        return 0
    return int(np.isin(np.array(list(map(checksum, sources)), np.uint32), np.load(folder / FILE)).sum())
