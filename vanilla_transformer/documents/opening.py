"""Gives a file's content to the function of its format: `read_NAME`, in a module that is imported only now."""

import codecs
import functools
import importlib
import re
from collections.abc import Callable, Collection

from ..io.lines import decode
from .document import Document, Languages

_MODULES = {"lines": "plain", "paragraphs": "plain", "srt": "subtitles", "vtt": "subtitles"}
_READ_BYTES = ("xliff", "docx")
_LINE_END = re.compile(r"\r\n?|\n")


def open_document(name: str, data: bytes, format: str, languages: Languages, linked: Collection[str] = ()) -> Document:
    """A format of text sees only line feeds. The file keeps its line ends, and its byte order mark."""
    read = getattr(importlib.import_module(f".{_MODULES.get(format, format)}", __package__), f"read_{format}")

    def read_as_text(document: Document) -> Callable[[], bytes]:
        given = decode(data, name)
        if "\0" in given:
            raise document.fault(None, "found NUL bytes, as in UTF-16 or a binary file; save it as UTF-8 text")
        text, line_end = _LINE_END.sub("\n", given), _LINE_END.search(given)
        skeleton, encoding = read(text, document), "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8"

        def write() -> bytes:
            new = skeleton()
            return data if new == text else new.replace("\n", line_end[0] if line_end else "\n").encode(encoding)

        return write

    return Document(name, functools.partial(read, data) if format in _READ_BYTES else read_as_text, languages, linked)
