"""Opens corpora as a translation memory. Each one's index is cached by its content."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from ..errors import UserError, say_once
from ..hub.cache import cached_folder
from ..io.directions import Direction
from ..io.pairs import Report, Selection
from ..memory.index import VERSION, Index
from .sources import open_corpus

_REMARKS = "remarks.json"


def open_memories(names: Sequence[str | os.PathLike], direction: Direction) -> list[Index]:
    if not all(direction):
        raise UserError("A translation memory needs a model that knows its two languages.")
    return [_index_of(name, Selection(*direction, skips_placeholders=True)) for name in names]


def _index_of(name: str | os.PathLike, selection: Selection) -> Index:
    corpus = open_corpus(name, selection)

    def write(folder: Path) -> None:
        index = Index.of(corpus.pairs(report := Report()))
        if not len(index.keys):
            raise UserError(f"{name}: the translation memory has no pair with text on both sides.")
        index.save(folder)
        (folder / _REMARKS).write_text(json.dumps(report.remarks()))

    inputs = [VERSION, corpus.digest, corpus.kind, selection.languages]
    folder = cached_folder("memories", "index", inputs, write)
    if remarks := json.loads((folder / _REMARKS).read_bytes()):
        say_once("\n  ".join([f"The memory {name}:", *remarks]))
    return Index.load(folder)
