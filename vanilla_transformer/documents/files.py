"""Takes one file from its place to its translation's."""

import contextlib
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from ..errors import UserError
from ..io.lines import open_bytes
from ..io.storage import require_distinct, require_free, writing
from ..text.inline import Unit
from ..text.results import Outcome
from .document import Languages
from .formats import format_named, require_format
from .opening import open_document

MAX_BYTES = 2**26
_STDIN = "standard input"
Translate = Callable[[Sequence[Unit]], Iterable[Outcome]]


def bytes_of(path: Path | None) -> bytes:
    with open_bytes(path) if path else contextlib.nullcontext(sys.stdin.buffer) as stream:
        if len(data := stream.read(MAX_BYTES + 1)) > MAX_BYTES:
            raise UserError(f"{path or _STDIN}: the file is larger than the limit of {MAX_BYTES >> 20} MiB; split it.")
        return data


def translate_file(
    source: Path | None,
    target: Path | None,
    format: str | None,
    overwrite: bool,
    languages: Languages,
    translate: Translate,
) -> list[str]:
    """Gives the warnings. Without a path, the standard stream is used."""
    format = format_named(format) if format else require_format(source, languages[:1]) if source else "lines"
    if target and target.is_dir():
        raise UserError(f"{target} is a folder; name the file to write.")
    require_distinct(target, input=source)
    if target:
        require_free(target, overwrite)
    document = open_document(str(source or _STDIN), bytes_of(source), format, languages)
    with writing(target) as stream:
        stream.write(document.written(translate(document.units)))
    return document.warnings
