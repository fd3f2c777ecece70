"""Signs that a translation has gone wrong."""

from collections.abc import Iterator

import regex

from ...decoding.result import SearchResult
from ..prepare.segments import Segment
from ..prepare.variants import Variant
from .number_faults import faults
from .numbers import Languages

_LOOP = regex.compile(r"(?i)(?<!\w)(\w\D{0,60}?)(?:[ ,]+\1(?!\w)){2}|(\p{L}{1,8}?)\2{5}")
_UNNUMBERED = regex.compile(r"%[^$(<{%]*[a-z@]|\{(?::[^{}]*)?\}")
_WILD_RATIO, _WILD_SLACK = 2.5, 8


def _letters(text: str) -> str:
    return "".join(filter(str.isalpha, text.casefold()))


def warnings_about(
    segment: Segment, variant: Variant, output: SearchResult, end_token: int, languages: Languages, left_out: str = ""
) -> Iterator[str]:
    source, text, tokens = variant.source.text, output.text, output.tokens
    source_tokens = len(output.source_ids)
    if tokens[-1] != end_token:
        yield "A translation is suspect: it ran on until the length limit stopped it."
    elif _LOOP.search(text) and not _LOOP.search(source):
        yield "A translation is suspect: it repeats itself."
    elif not text or (source_tokens > _WILD_RATIO * len(tokens) + _WILD_SLACK and len(source) > 1.5 * len(text)):
        yield "A translation is suspect: it is empty, or far shorter than its source."
    elif len(tokens) > _WILD_RATIO * source_tokens + _WILD_SLACK:
        yield "A translation is suspect: it is far longer than its source."
    elif not variant.stand_ins and not segment.terms and _letters(text) == _letters(source):
        yield "A translation is suspect: it equals its source."
    elif left_out and not any(not one.forms for one in variant.stand_ins):
        yield f"A translation is suspect: it seems to leave out {left_out!r}."

    lost, invented = faults(source, text, languages)
    yield from (f"A translation is suspect: it lacks the number {number.text}." for number in lost)
    if invented and not lost:
        yield f"A translation is suspect: its number {invented[0].text} is not in the source."
    places = [
        match.start()
        for stand_in in variant.stand_ins
        if _UNNUMBERED.fullmatch(segment.text, stand_in.span.start, stand_in.span.end)
        for match in stand_in.found_in(text)
    ]
    if places != sorted(places):
        yield "Placeholders without a name or number have changed their order; number them, as in %1$s or {0}."
