"""A translation must have its source's numbers and codes, and no others. One that went wrong gets an easier form."""

from collections.abc import Iterator
from typing import NamedTuple

import regex

from ...io.languages import LETTER
from ..candidate import Candidate
from ..inline import MARK
from ..notices import suspect
from ..numbers.comparing import compare
from ..numbers.reading import DIGIT, Form, Number, numbers_in, with_ascii_digits
from ..numbers.words import is_readable
from ..numbers.writing import localised
from ..prompt import StandIn
from ..recognise import end_of
from .fault import Fault

_LARGEST_EASY = 100
# One digit after letters is left alone: some languages spell with them, and Q3 is T3 in French.
_ONE_CODE = rf"\b(?:[A-Z]++\d[A-Z\d]++(?:[-/.]\d[A-Z\d]*+)*+|\d++[A-Zx]++\d[A-Z\dx]*+)(?!{LETTER})"
_CODE = regex.compile(f"{_ONE_CODE}(?: {_ONE_CODE})*+")
_CHAIN = regex.compile(r"(?<!\d)\d{1,4}+([./-])\d{1,4}+(?:\1\d{1,4}+)++(?!\d)")
_LINKED = regex.compile(r"\d++(?:(?:[-–/:.,]|\s?h\s?)\d++|h\b)++")  # a date, a time or a range
_HOUR_MARK, _IN_WORD, _DIGITS = regex.compile(r"\s?h\s?(?=\d)"), regex.compile(LETTER), regex.compile(r"\d+")


class _Rewriting(NamedTuple):
    """A stretch of the prompt gets an easier `spelling`, or else a stand-in that `original` replaces again."""

    start: int
    end: int
    spelling: str = ""
    original: str | None = None


def number_faults(candidate: Candidate, source_lang: str | None) -> Iterator[Fault]:
    prompt, (source, origins) = candidate.prompt, candidate.prompt.source
    lost, invented = compare(source, source_lang, candidate.text, candidate.language)
    codes = _CODE.finditer(source) if DIGIT.search(source) and is_readable(candidate.language) else ()
    changed = [code for code in codes if with_ascii_digits(code[0]) not in with_ascii_digits(candidate.text)]
    changed += _changed_chains(source, candidate.text)
    wrong = [_Rewriting(one.start(), one.end(), original=with_ascii_digits(one[0])) for one in changed]
    for number in lost:
        if not any(one.start < number.end and number.start < one.end for one in wrong):
            wrong.append(_rewriting(number, source, source_lang, candidate.language))

    for start, end, spelling, original in wrong:
        sentence = prompt.sentence.unit.text
        first, last = origins[start], end_of(sentence, origins[end - 1])
        if any(one.original and one.start < last and first < one.end for one in prompt.stand_ins):
            continue  # it is a stand-in, which the check of placeholders looks after
        figure = _DIGITS.match(spelling)
        if figure and MARK in sentence[first:last]:  # as in XIX<sup>e</sup>, whose ending stays
            last, spelling = sentence.index(MARK, first), figure[0]
        is_whole = MARK not in sentence[first:last] and not (original and _IN_WORD.match(source, end))
        notice = suspect("lost-number", f"it lacks the number {source[start:end]}")
        yield Fault(notice, StandIn(first, last, spelling, original) if is_whole else None)
    if invented and not lost:
        written = candidate.text[invented[0].start : invented[0].end]
        yield Fault(suspect("invented-number", f"its number {written} is not in the source"))


def _changed_chains(source: str, translation: str) -> list[regex.Match]:
    """A date, or a section's number such as 5.4.2, may change its order, but not its parts."""
    given, written = (
        {tuple(sorted(map(int, _DIGITS.findall(chain[0])))): chain for chain in _CHAIN.finditer(text)}
        for text in (source, translation)
    )
    return [chain for parts, chain in given.items() if parts not in written] if written.keys() - given.keys() else []


def _rewriting(number: Number, source: str, source_lang: str | None, target_lang: str | None) -> _Rewriting:
    if number.form is Form.MONTH:
        return _Rewriting(number.start, number.end, spelling=localised(number, source_lang, target_lang))
    if number.form is Form.WORDS and number.value <= _LARGEST_EASY:
        return _Rewriting(number.start, number.end, spelling=number.figure)
    linked = (run.span() for run in _LINKED.finditer(source) if run.start() < number.end and number.start < run.end())
    start, end = next(linked, (number.start, number.end))
    start, end = min(start, number.start), max(end, number.end)
    text = _HOUR_MARK.sub(":", source[start:end])
    for part in reversed(numbers_in(text, source_lang)):
        text = text[: part.start] + localised(part, source_lang, target_lang) + text[part.end :]
    return _Rewriting(start, end, original=text)
