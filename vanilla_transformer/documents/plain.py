"""Plain text: line by line, or as wrapped paragraphs."""

import regex

from ..text.prepare.code_fences import with_code_marked
from .document import Document
from .wrapping import unwrapped, wrapped

_LEAD = regex.compile(r"(?P<quote>[ \t>]*+)(?P<bullet>(?:[-*+•–—]|\d{1,3}[.)])[ \t]++)?")
_HAS_TEXT = regex.compile(r"[\p{L}\p{N}]")


def translate_lines(text: str, document: Document) -> str:
    lines = enumerate(with_code_marked(text.split("\n")), 1)
    return "\n".join(line if is_code else document.text(line, number) for number, (line, is_code) in lines)


def translate_paragraphs(text: str, document: Document) -> str:
    """A paragraph ends at a blank line or a rule, before a bullet, and where the marks of quoting change."""
    paragraphs: list[tuple[int, list[regex.Match]]] = []
    depth = None
    for number, line in enumerate(text.split("\n"), 1):
        lead, before = _LEAD.match(line), depth
        depth = lead["quote"].count(">") if _HAS_TEXT.search(line) else None
        if depth is None or depth != before or lead["bullet"]:
            paragraphs.append((number, []))
        paragraphs[-1][1].append(lead)
    return "\n".join(line for number, leads in paragraphs for line in _paragraph(leads, number, document))


def _paragraph(leads: list[regex.Match], number: int, document: Document) -> list[str]:
    lines, bodies = [lead.string for lead in leads], [lead.string[lead.end() :] for lead in leads]
    source = unwrapped("\n".join(bodies))
    if (translation := document.text(source, number)) == source:
        return lines
    first, *rest = wrapped(translation, max(1, *map(len, bodies))) if lines[1:] else [translation]
    return [leads[0][0] + first, *(leads[1][0] + line for line in rest)]
