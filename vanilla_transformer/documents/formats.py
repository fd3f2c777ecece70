"""The formats, by name and by the ending of a file."""

from collections.abc import Iterable
from pathlib import PurePath

from ..errors import UserError
from ..io.languages import closeness

ENDINGS = {
    "lines": (".txt",),
    "paragraphs": (),
    "markdown": (".md", ".markdown"),
    "html": (".html", ".htm", ".xhtml"),
    "srt": (".srt",),
    "vtt": (".vtt",),
    "po": (".po", ".pot"),
    "xliff": (".xlf", ".xliff", ".sdlxliff", ".mqxliff", ".mxliff"),
    "json": (".json",),
    "docx": (".docx",),
}
# Formats with text in them, but with no reader here.
UNREAD = {
    ending: name
    for name, endings in {
        "Android or other XML": ".xml",
        "Apple strings": ".strings .stringsdict .xcstrings",
        "ARB": ".arb",
        "AsciiDoc": ".adoc .asciidoc",
        "CSV or TSV": ".csv .tsv",
        "EPUB": ".epub",
        "Excel": ".xlsx .xls",
        "Fluent": ".ftl",
        "Java properties": ".properties",
        "JSON Lines": ".jsonl",
        "Jupyter notebook": ".ipynb",
        "LaTeX": ".tex",
        "MDX": ".mdx",
        "old Word or RTF": ".doc .rtf",
        "OpenDocument": ".odt .ods .odp",
        "PDF": ".pdf",
        "PowerPoint": ".pptx .ppt",
        "reStructuredText": ".rst",
        "ResX": ".resx",
        "SubStation Alpha": ".ass .ssa",
        "TMX": ".tmx",
        "TOML or INI": ".toml .ini",
        "YAML": ".yaml .yml",
    }.items()
    for ending in endings.split()
}
WAY_FORWARD = "Convert it to PO or XLIFF, translate that, and convert it back (see docs/documents.md)"
_PLAIN_ENDINGS = ("", ".text", ".src", ".source", ".in", ".tok", ".raw")
_ALIASES = {"webvtt": "vtt", **{ending[1:]: name for name, endings in ENDINGS.items() for ending in endings}}


def format_named(name: str) -> str:
    if (found := _ALIASES.get(name.lower(), name.lower())) not in ENDINGS:
        raise UserError(f"There is no format {name!r}; choose from {', '.join(ENDINGS)}.")
    return found


def ending_of(path: PurePath) -> str:
    return PurePath(path.name.lower().removesuffix(".gz")).suffix


def format_of(path: PurePath) -> str | None:
    return next((name for name, endings in ENDINGS.items() if ending_of(path) in endings), None)


def require_format(path: PurePath, source_langs: Iterable[str | None]) -> str:
    """A corpus's file, such as test.fr, is lines. Any other ending may have a syntax that translating would ruin."""
    ending = ending_of(path)
    is_corpus = ending not in UNREAD and any(language and closeness(ending[1:], language) for language in source_langs)
    format = format_of(path) or ("lines" if is_corpus or ending in _PLAIN_ENDINGS or ending[1:].isdecimal() else None)
    if format is None:
        raise UserError(
            f"{path}: there is no reader for {UNREAD.get(ending, ending)} files. {WAY_FORWARD}. "
            f"If it is plain text or another of {', '.join(ENDINGS)}, name that with --format, as in --format lines."
        )
    return format
