"""Plain text: line by line, or as wrapped paragraphs."""

import regex

from ..text.code_fences import with_code_marked
from .document import Document, Skeleton, written
from .wrapping import unwrapped, wrapped

_LEAD = regex.compile(r"(?P<quote>[ \t>]*+)(?P<bullet>(?:[-*+•–—]|\d{1,3}[.)])[ \t]++)?")
_HAS_TEXT = regex.compile(r"[\p{L}\p{N}]")


def read_lines(text: str, document: Document) -> Skeleton:
    lines = enumerate(with_code_marked(text.split("\n")), 1)
    texts = [line if is_code else document.add([line], number).text for number, (line, is_code) in lines]
    return lambda: "\n".join(map(written, texts))


def read_paragraphs(text: str, document: Document) -> Skeleton:
    """A paragraph ends at a blank line or a rule, before a bullet, and where the marks of quoting change."""
    paragraphs: list[tuple[int, list[regex.Match]]] = []
    depth = None
    for number, line in enumerate(text.split("\n"), 1):
        lead, before = _LEAD.match(line), depth
        depth = lead["quote"].count(">") if _HAS_TEXT.search(line) else None
        if depth is None or depth != before or lead["bullet"]:
            paragraphs.append((number, []))
        paragraphs[-1][1].append(lead)
    skeletons = [_paragraph(leads, number, document) for number, leads in paragraphs]
    return lambda: "\n".join(map(written, skeletons))


def _paragraph(leads: list[regex.Match], number: int, document: Document) -> Skeleton:
    lines, bodies = [lead.string for lead in leads], [lead.string[lead.end() :] for lead in leads]
    slot = document.add([unwrapped("\n".join(bodies))], number)

    def write() -> str:
        if not slot.is_changed:
            return "\n".join(lines)
        first, *rest = wrapped(slot.text(), max(1, *map(len, bodies))) if lines[1:] else [slot.text()]
        return "\n".join([leads[0][0] + first, *(leads[1][0] + line for line in rest)])

    return write
