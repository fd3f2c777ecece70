"""Puts a glossary's terms into the translations that lack them, and leaves the rest of each sentence alone."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import regex

from ...decoding.text_search import TextSearch
from ...io.languages import base_language, capitalised
from ..best_variant import Choice
from ..prepare.glossary import missing_terms, whole_word
from ..prepare.segments import Segment
from ..prepare.shields import Kind, Span
from ..prepare.stand_ins import StandIn
from ..prepare.variants import Variant
from ..restore.alignment import Affinity, Range, affinities, best_run, overlaps
from .mending import faithful
from .numbers import Languages

_MOST_FORCED = 3  # the cost of forcing terms grows with their square
_LEAST_SHARE = 0.35  # of the attention of some word, or the term counts as dropped
_A_OR_AN = regex.compile(r"(?r)\b[Aa]n? $")
_TAKES_AN = regex.compile(r"(?i)[aio]|e(?!u)|u(?!\P{L}|.[aeiou])|hour|hon[eo]")
# An article looks ahead to its noun, but is no part of it.
_ARTICLE = regex.compile(r"(?i)(?:the|an?|to|l[aeo]s?|el|il|un[aeo]?|d(?:e[mnrs]?|ie|as)|eine?[mnrs]?|het|een) (?=\w)")
_POSSESSIVE = regex.compile(r"(?<=\w)['’]s$")
_WORD = regex.compile(r"\w+")


def _opening(term: str) -> str:
    """As at the start of a sentence, where iPhone stays as it is."""
    return capitalised(term) if term.partition(" ")[0].islower() else term


def _own_words(term: str, gains: np.ndarray, text: str, units: list[Range], free: set[int]) -> Range | None:
    """Where `text` has the words that owe most to a term. Their units are no longer `free`."""
    gains = gains + [_POSSESSIVE.sub("", text[slice(*unit)]) == term for unit in units]  # the model copied it
    gains = np.where([text[start].isalnum() for start, _ in units], gains, -0.01)
    if not (run := best_run(gains, sorted(free))) or gains[slice(*run)].sum() <= 0:
        return None
    first, end = run[0], units[run[1] - 1][1]
    first += bool(_ARTICLE.match(text, units[first][0], end) and not _ARTICLE.match(term))
    free -= set(range(first, run[1]))
    possessive = not _POSSESSIVE.search(term) and _POSSESSIVE.search(text, 0, end)
    return units[first][0], possessive.start() if possessive else end


def _stand_ins(segment: Segment, choice: Choice, affinity: Affinity, language: str | None) -> Iterator[StandIn]:
    """For each missing term, the words that the model chose for it, or none if it dropped the term."""
    variant, text, units = choice.variant, choice.outputs[0].text, affinity.target_units
    origins = np.array([variant.source.origins[start] for start, _ in affinity.source_units])
    missing = missing_terms(segment.terms, text)
    present = {term.targets for term in segment.terms if term.targets[0] not in missing}
    taken = [match.span() for one in variant.stand_ins for match in one.found_in(text)]
    taken += [match.span() for targets in present for match in _written(targets, text)]
    free = set(np.flatnonzero(~overlaps(units, taken).any(1)).tolist())
    is_slight = [end - start <= 2 for start, end in units]  # such words often look at one that was dropped
    for first, last, (target, *_) in (term for term in segment.terms if term.targets not in present):
        span, target = Span(first, last, Kind.TERM), target.upper() if variant.in_capitals else target
        shares = affinity.weights[:, (origins >= first) & (origins < last)].sum(1)
        gains = shares - np.where(is_slight, 0.5, np.clip(shares.max(initial=0) - 0.05, _LEAST_SHARE, 0.5))
        start, end = _own_words(segment.text[first:last], gains, text, units, free) or (0, 0)
        article = base_language(language) == "en" and _A_OR_AN.search(text, 0, start)
        if article and (own := {unit for unit in free if units[unit][0] == article.start()}):
            free -= own
            start, target = article.start(), ("an " if _TAKES_AN.match(target) else "a ") + target
        starts = [match.start() for match in _written((text[start:end],), text)] if end else []
        if start not in starts:
            yield StandIn(span, "", (), target)
            continue
        if not _WORD.search(text, 0, start) and not segment.text[0].islower():
            target = _opening(target)
        target = target.upper() if variant.in_capitals else target
        yield StandIn(span, text[start:end], (text[start:end],), target, (starts.index(start), len(starts)))


def _written(forms: tuple[str, ...], text: str) -> list[regex.Match]:
    return list(whole_word(*forms, *map(capitalised, forms)).finditer(text))


def _is_harmless(segment: Segment, text: str, before: str) -> bool:
    """It has each term, but not twice, and lacks no more of the words `before` than the terms replace."""
    targets = [term.targets for term in segment.terms]
    replaced = sum(len(_WORD.findall(segment.text, term.start, term.end)) for term in segment.terms)
    lost = Counter(_WORD.findall(before.lower())) - Counter(_WORD.findall(text.lower()))
    is_doubled = any(len(_written(own, text)) > targets.count(own) + len(_written(own, before)) for own in targets)
    return not missing_terms(segment.terms, text) and not is_doubled and lost.total() <= replaced


def _forced(
    search: TextSearch, choices: dict[Segment, Choice], count: int, languages: Languages
) -> dict[Segment, Choice]:
    """A search that must write the terms, from the source as it is and with them copied in."""
    tasks: list[tuple[Segment, Variant]] = [
        (segment, way)
        for segment, (variant, _) in choices.items()
        for way in (variant, variant.with_terms_copied(segment))
    ]
    texts = [segment.prefix + way.source.text for segment, way in tasks]
    terms = [[*(term.targets for term in s.terms), *(one.forms for one in way.stand_ins)] for s, way in tasks]
    found = search.best_with_terms(texts, terms, count, languages[1]) if tasks else []
    best: dict[Segment, Choice] = {}
    for (segment, way), outputs in zip(tasks, found, strict=True):
        outputs = [output for output in outputs if _is_harmless(segment, output.text, choices[segment].outputs[0].text)]
        if not segment.text[0].islower():
            outputs = [replace(output, text=_opening(output.text)) for output in outputs]
        if choice := faithful(way, outputs, languages):
            best[segment] = max(best.get(segment, choice), choice, key=Choice.merit)
    return best


def with_terms_kept(
    search: TextSearch, choices: dict[Segment, Choice], count: int, languages: Languages
) -> dict[Segment, Choice]:
    """A term takes the place of the model's own words. One that the model dropped is forced, or else put in."""
    lacking = {s: own for s, own in choices.items() if s.terms and missing_terms(s.terms, own.outputs[0].text)}
    variants, dropped = {segment: own.variant for segment, own in choices.items() if segment.terms}, {}
    tasks = [(segment.prefix, variant.source.text, outputs[0]) for segment, (variant, outputs) in lacking.items()]
    for (segment, choice), affinity in zip(lacking.items(), affinities(search, tasks), strict=True):
        stand_ins = tuple(_stand_ins(segment, choice, affinity, languages[1]))
        variants[segment] = replace(choice.variant, stand_ins=choice.variant.stand_ins + stand_ins)
        if len(segment.terms) <= _MOST_FORCED and not all(one.forms for one in stand_ins):
            dropped[segment] = choice
    mended = {}
    for segment, variant in variants.items():
        (best, *others), terms = choices[segment].outputs, variant.open_terms(segment)
        others = [one for one in others if variant.survives_in(one.text) and not missing_terms(terms, one.text)]
        mended[segment] = Choice(variant, [best, *others])
    for segment, choice in _forced(search, dropped, count, languages).items():
        own_words = (one for one in variants[segment].stand_ins if one.span.kind is Kind.TERM)
        if not any(one.found_in(choice.outputs[0].text) for one in own_words):  # or it has only added the terms
            mended[segment] = choice
    return choices | mended
