"""Remembers what was written into a folder, so that a later run can tell its own files from a person's."""

import contextlib
import hashlib
import json
from pathlib import Path
from typing import NamedTuple

from ..io.lines import open_bytes
from ..io.storage import naming_failures, replace_text

NAME = ".vanilla-transformer.jsonl"


class Entry(NamedTuple):
    path: str  # within the folder
    language: str | None  # of the translation
    source: str  # a checksum of all that the file was made from
    output: str  # and one of the file
    warnings: list[str]


def checksum(path: Path) -> str:
    """A zipped file counts by what it holds."""
    with open_bytes(path) as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]


class Journal:
    """An entry is added before its file is written, so a kill between the two loses nothing."""

    def __init__(self, folder: Path, language: str | None) -> None:
        self._path, self._language = folder / NAME, language
        self._entries: dict[tuple[str, str | None], dict[str, Entry]] = {}  # and then by the output's checksum
        for line in self._path.read_bytes().splitlines() if self._path.exists() else ():
            with contextlib.suppress(ValueError, TypeError):  # a line that a kill cut short
                self._remember(Entry(**json.loads(line)))

    def _remember(self, entry: Entry) -> None:
        self._entries.setdefault((entry.path, entry.language), {})[entry.output] = entry

    def entries(self, path: str) -> dict[str, Entry]:
        """What has been written to this path, by its checksum."""
        return self._entries.get((path, self._language), {})

    def add(self, path: str, source: str, output: str, warnings: list[str]) -> None:
        entry = Entry(path, self._language, source, output, warnings)
        self._entries.get((path, self._language), {}).pop(output, None)
        self._remember(entry)
        with naming_failures(self._path), self._path.open("a", encoding="utf-8") as file:
            file.write("\n" + json.dumps(entry._asdict()))

    def compact(self) -> None:
        """Keeps the latest entry of each file. Call it once all are written."""
        latest = (next(reversed(entries.values())) for entries in self._entries.values())
        replace_text(self._path, "".join(json.dumps(entry._asdict()) + "\n" for entry in latest))
