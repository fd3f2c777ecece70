"""Takes a file, or a folder of them, from its place to its translation's."""

import contextlib
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ..errors import UserError
from ..io.lines import open_bytes
from ..io.storage import require_distinct, require_free, writing
from ..text.inline import Unit
from ..text.results import Outcome
from .document import Document
from .formats import format_named, format_of
from .opening import open_document

MAX_BYTES = 2**26
_STDIN = "standard input"
Languages = tuple[str | None, str | None]
Translate = Callable[[Sequence[Unit]], Iterable[Outcome]]


class Task(NamedTuple):
    """Without a format, the file is copied. Without a path, the standard stream is used."""

    source: Path | None
    target: Path | None
    format: str | None

    def document(self, languages: Languages) -> Document:
        return open_document(str(self.source or _STDIN), bytes_of(self.source), self.format or "lines", languages)


def bytes_of(path: Path | None) -> bytes:
    with open_bytes(path) if path else contextlib.nullcontext(sys.stdin.buffer) as stream:
        if len(data := stream.read(MAX_BYTES + 1)) > MAX_BYTES:
            raise UserError(f"{path or _STDIN}: the file is larger than the limit of {MAX_BYTES >> 20} MiB; split it.")
        return data


def _tasks_in(folder: Path, target: Path, format: str | None, warn: Callable[[str], None]) -> Iterator[Task]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or not (path.is_file() or (path.is_dir() and not path.is_symlink())):
            warn(f"{path}: It is left out, since it is hidden, a link to a folder, or no ordinary file.")
        elif path.is_dir():
            yield from _tasks_in(path, target / path.name, format, warn)
        else:
            yield Task(path, target / path.name, format or format_of(path))


def _tasks(source: Path | None, target: Path | None, format: str | None, warn: Callable[[str], None]) -> list[Task]:
    if not (source and target and source.is_dir()):
        if target and target.is_dir():
            raise UserError(f"{target} is a folder; name the file to write.")
        return [Task(source, target, format or (source and format_of(source)) or "lines")]
    if target.exists() and not target.is_dir():
        raise UserError(f"{source} is a folder, so {target} must be one too.")
    if target.resolve().is_relative_to(source.resolve()) or source.resolve().is_relative_to(target.resolve()):
        raise UserError(f"The folders {source} and {target} overlap; choose another for the output.")
    tasks = list(_tasks_in(source, target, format, warn))
    if not any(task.format for task in tasks):
        raise UserError(f"{source} has no file whose ending names a format; give one with --format.")
    return tasks


def translate_files(
    source: Path | None,
    target: Path | None,
    format: str | None,
    overwrite: bool,
    languages: Languages,
    translate: Translate,
    warn: Callable[[str], None],
) -> None:
    """Every file is checked before any is written."""
    tasks = _tasks(source, target, format and format_named(format), warn)
    for task in tasks:
        require_distinct(task.target, input=task.source)
        if task.target:
            require_free(task.target, overwrite)
    documents = {task: task.document(languages) for task in tasks if task.format}
    for task in tasks:
        document = documents.pop(task, None)
        if task.target and task.target != target:
            task.target.parent.mkdir(parents=True, exist_ok=True)
        with writing(task.target) as stream:
            if document:
                stream.write(document.written(translate(document.units)))
            elif task.source:
                with task.source.open("rb") as original:
                    shutil.copyfileobj(original, stream)
        for warning in document.warnings if document else [f"{task.source}: It is copied: its ending names no format."]:
            warn(warning)
