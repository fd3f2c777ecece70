"""Searches again for the translations that are not true to their source's numbers. Only those pay for it."""

from collections.abc import Sequence
from dataclasses import replace

import regex

from ...decoding.result import SearchResult
from ...decoding.text_search import TextSearch
from ...io.languages import LETTER
from ..best_variant import Choice
from ..prepare.segments import Segment
from ..prepare.shields import Kind, Span
from ..prepare.stand_ins import EASY_NUMBERS, StandIn
from ..prepare.variants import Variant
from .number_faults import faults
from .numbers import Languages, Number, localised, numbers_in

_ALTERNATIVES = 5
_IN_WORD = regex.compile(LETTER)


def _with_stand_ins(segment: Segment, variant: Variant, numbers: Sequence[Number], languages: Languages) -> Variant:
    """Any model can copy a number of two digits. A word, an ordinal or one with markup inside stays as it is."""
    (text, origins), edits, stand_ins = variant.source, [], list(variant.stand_ins)
    free = (word for word in EASY_NUMBERS if not regex.search(rf"(?<!\d){word}(?!\d)", text))
    for number in numbers:
        start, end = number.match.span()
        span = Span(origins[start], origins[end - 1] + 1, Kind.NUMBER)
        is_whole = not any(other.start < span.end and span.start < other.end for other in segment.spans)
        if is_whole and not number.match["name"] and not _IN_WORD.match(text, end) and (word := next(free, None)):
            edits.append((start, end, word))
            stand_ins.append(StandIn(span, word, (word,), localised(number, languages)))
    return replace(variant, source=variant.source.replace(edits), stand_ins=tuple(stand_ins))


def _ways(segment: Segment, choice: Choice, languages: Languages) -> list[Variant]:
    """As it was, with stand-ins for the numbers that went wrong, and with stand-ins for all."""
    variant, source = choice.variant, choice.variant.source.text
    sets = faults(source, choice.outputs[0].text, languages)[0], numbers_in(source, *languages)
    ways = [variant, *(_with_stand_ins(segment, variant, numbers, languages) for numbers in sets)]
    return list({way.source.text: way for way in ways}.values())


def faithful(variant: Variant, outputs: list[SearchResult], languages: Languages) -> Choice | None:
    kept = [
        output
        for output in outputs
        if variant.survives_in(output.text) and not any(faults(variant.source.text, output.text, languages))
    ]
    return Choice(variant, kept) if kept else None


def with_numbers_kept(
    search: TextSearch, choices: dict[Segment, Choice], count: int, languages: Languages
) -> dict[Segment, Choice]:
    """First the alternatives are ranked, and then the search may write no digits but the source's, and must."""
    mended, ways = {}, {}
    for segment, choice in choices.items():
        variant, (best, *others) = choice
        if any(faults(variant.source.text, best.text, languages)):
            ways[segment] = _ways(segment, choice, languages)
        elif others:
            true = (other for other in others if not any(faults(variant.source.text, other.text, languages)))
            mended[segment] = Choice(variant, [best, *true])
    if not ways:
        return choices | mended

    texts = [segment.prefix + way.source.text for segment, own in ways.items() for way in own]
    found = iter(search.best(texts, max(count, _ALTERNATIVES)))
    for segment, own in ways.items():
        if true_ones := [one for way in own if (one := faithful(way, next(found), languages))]:
            mended[segment] = max(true_ones, key=Choice.merit)

    tasks = [(segment, own[-1]) for segment, own in ways.items() if segment not in mended]
    texts = [segment.prefix + way.source.text for segment, way in tasks]
    terms = [_required(way, languages) for segment, way in tasks]
    forced = search.best_with_terms(texts, terms, count, languages[1], only_these_digits=True) if tasks else []
    for (segment, way), outputs in zip(tasks, forced, strict=True):
        mended[segment] = faithful(way, outputs, languages) or choices[segment]
    return choices | {segment: Choice(variant, outputs[:count]) for segment, (variant, outputs) in mended.items()}


def _required(variant: Variant, languages: Languages) -> list[tuple[str, ...]]:
    numbers = [(localised(number, languages),) for number in numbers_in(variant.source.text, *languages)]
    others = [one.forms for one in variant.stand_ins if one.forms not in numbers]
    return [*others, *numbers]
