"""Gives a file's content to the function of its format: `translate_NAME`, in a module that is imported only now."""

import codecs
import importlib
import re

from ..io.lines import decode
from .document import Document

_MODULES = {"lines": "plain", "paragraphs": "plain", "srt": "subtitles", "vtt": "subtitles"}
_READ_BYTES = ("xliff", "docx")
_LINE_END = re.compile(r"\r\n?|\n")


def open_document(name: str, data: bytes, format: str, languages: tuple[str | None, str | None]) -> Document:
    """A format of text sees only line feeds. The file keeps its line ends, and its byte order mark."""
    translate = getattr(importlib.import_module(f".{_MODULES.get(format, format)}", __package__), f"translate_{format}")

    def as_text(data: bytes, document: Document) -> bytes:
        if "\0" in (given := decode(data, name)):
            raise document.fault(None, "found NUL bytes, as in UTF-16 or a binary file; save it as UTF-8 text")
        text, line_end = _LINE_END.sub("\n", given), _LINE_END.search(given)
        if (new := translate(text, document)) == text:
            return data
        encoding = "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8"
        return new.replace("\n", line_end[0] if line_end else "\n").encode(encoding)

    return Document(name, data, translate if format in _READ_BYTES else as_text, languages)
