"""The formats, by name and by the ending of a file."""

from pathlib import PurePath

from ..errors import UserError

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
_ALIASES = {"webvtt": "vtt", **{ending[1:]: name for name, endings in ENDINGS.items() for ending in endings}}


def format_named(name: str) -> str:
    if (found := _ALIASES.get(name.lower(), name.lower())) not in ENDINGS:
        raise UserError(f"There is no format {name!r}; choose from {', '.join(ENDINGS)}.")
    return found


def format_of(path: PurePath) -> str | None:
    ending = PurePath(path.name.lower().removesuffix(".gz")).suffix
    return next((name for name, endings in ENDINGS.items() if ending in endings), None)
