"""Reads lines of UTF-8 text. Only a line feed ends a line, so stray separators cannot shift a corpus."""

import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from ..errors import UserError

MAX_LINE_BYTES = 2**20
# All that any program may take for the end of a line.
LINE_BREAKS = re.compile(r"([\n\r\v\f\x1c-\x1e\x85\u2028\u2029]+)")


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Open a file, unzipping it if its name ends in .gz."""
    if not path.exists() or path.is_dir():
        raise UserError(f"{path}: {'this is a folder, not a file' if path.is_dir() else 'no such file'}.")
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            yield stream  # type: ignore[misc]
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{path}: the gzip file is damaged or cut short ({error}).") from None


def decode(data: bytes, name: object, line: int = 1) -> str:
    """`data` starts on line number `line` of the file called `name`."""
    try:
        return data.decode("utf-8-sig" if line == 1 else "utf-8")
    except UnicodeDecodeError as error:
        line += data.count(b"\n", 0, error.start)
        raise UserError(f"{name}:{line}: the text is not UTF-8; save the file with the UTF-8 encoding.") from None


def stream_lines(stream: IO[bytes], name: object, line_ends: list[str] | None = None) -> Iterator[str]:
    """The lines of a stream, without their endings. That of the first line is added to `line_ends`."""
    number = 0
    while data := stream.readline(MAX_LINE_BYTES + 2):
        number += 1
        if len(data) > MAX_LINE_BYTES + 1:
            raise UserError(f"{name}:{number}: the line is longer than the limit of 1 MiB; split it into lines.")
        line = decode(data, name, number)
        if number == 1 and "\0" in line:
            raise UserError(f"{name}:1: found NUL bytes, as in UTF-16 or a binary file; save it as UTF-8 text.")
        if number == 1 and line_ends is not None:
            line_ends += re.findall(r"\r?\n", line[-2:]) or re.findall("\r", line)[:1]
        if number == 1 and not line.endswith("\n"):  # the whole file, whose line ends may be bare CRs
            yield from line.removesuffix("\r").split("\r") if line else ()
        else:
            yield line.rstrip("\r\n")


def read_lines(path: Path, line_ends: list[str] | None = None) -> Iterator[str]:
    with open_bytes(path) as stream:
        yield from stream_lines(stream, path, line_ends)
