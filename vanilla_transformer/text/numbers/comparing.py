"""Finds the numbers that a translation has surely lost, changed or invented. What cannot be read counts for nothing."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import regex

from ...io.languages import LETTER
from .reading import DIGIT, Form, Number, numbers_in
from .words import folded, is_readable, month_names, spellings, unit_words

_LARGEST_IN_GRAMMAR = 2  # "a", "both" and a dual do duty for these
_LARGEST_IN_WORDS = 100  # where we cannot read a language's words, any whole number up to this may be among them
_LARGEST_SPELT = 10**12
_AFTER_LETTER, _LETTER = regex.compile(r"(?<=\p{L}\p{M}*-?)"), regex.compile(LETTER)
_THREE_DECIMALS, _LEADING_ZERO = regex.compile(r"[1-9]\d{0,2}[.,]\d{3}"), regex.compile(r"0\d{2,}")


class Side(NamedTuple):
    """A source or its translation."""

    text: str
    language: str | None
    numbers: Sequence[Number]


def _significant_digits(number: Number) -> str:
    return "".join(map(str, number.value.as_tuple().digits)).strip("0")


def _may_lack_scale(number: Number, side: Side) -> bool:
    """Whether a word that we cannot read, or one that ends a range, may multiply it."""
    is_certain = is_readable(side.language) and (number.other_values or not _LETTER.match(side.text, number.end))
    return number.scale == 1 and (not is_certain or any(other.scale > 1 for other in side.numbers))


def _are_same(one: Number, side: Side, other: Number, other_side: Side) -> bool:
    if any(_LEADING_ZERO.fullmatch(own.figure) for own in (one, other)):  # a code, such as 007
        return one.figure == other.figure
    if {one.value, *one.other_values} & {other.value, *other.other_values}:
        return True
    if abs(one.value - other.value) == 1900 and min(one.value, other.value) in range(20, 100, 10):  # the 50s
        return True
    if _significant_digits(one) != _significant_digits(other):
        return False
    smaller, smaller_side = (one, side) if one.value < other.value else (other, other_side)
    if one.scale > 1 or other.scale > 1:
        return _may_lack_scale(one, side) or _may_lack_scale(other, other_side)
    if max(one.value, other.value) >= 1000 * smaller.value and not is_readable(smaller_side.language):
        return True  # a word that we cannot read may multiply it
    are_marks_sure = is_readable(side.language) and is_readable(other_side.language)
    return not are_marks_sure and DIGIT.findall(one.figure) == DIGIT.findall(other.figure)


def _mentions(side: Side, words: Sequence[str]) -> bool:
    """Whether it has one of the words, even with another ending. A number that we have read is no mention."""
    characters = list(folded(side.text))
    for number in side.numbers:
        characters[number.start : number.end] = "|" * (number.end - number.start)
    rest = "".join(characters).replace(" ", "")
    stems = (folded(word).replace(" ", "") for word in words)
    return any(stem[: max(4, len(stem) - 2)] in rest for stem in stems)


def _is_in(number: Number, side: Side, other: Side) -> bool:
    if number.figure == "00" or any(_are_same(number, side, one, other) for one in other.numbers):
        return True
    own, others = (
        {0, *(value for one in where.numbers for value in (one.value, *one.other_values))} for where in (side, other)
    )
    if number.parts and others.issuperset(number.parts):
        return True
    if any(
        own.issuperset(one.parts) and {number.value, *number.other_values} & set(one.parts) for one in other.numbers
    ):
        return True
    if number.value > _LARGEST_SPELT or number.value != int(number.value):
        return False
    words = spellings(int(number.value), other.language)
    if any(" " in word and folded(word) in folded(other.text) for word in words):  # a year, as in nineteen eighty
        return True
    months = [name for name, month in month_names(other.language).items() if month == number.value and name[3:]]
    return _mentions(other, words + months)


def _lacks_unit(number: Number, other: Side) -> bool:
    if not number.units or not is_readable(other.language):
        return False
    present = {unit for one in other.numbers for unit in one.units}
    marks = {unit: unit + number.figure if unit == "-" else unit[0] for unit in number.units}
    missing = [unit for unit in number.units if unit not in present and marks[unit] not in other.text]
    names = [unit_words(unit, other.language) for unit in missing]
    has_zero = "-" in missing and any(one.value == 0 for one in other.numbers)  # as in "below zero"
    return not has_zero and any(words and not _mentions(other, words) for words in names)


def _cannot_hide(number: Number, side: Side, largest: int) -> bool:
    """Whether it is a figure that is too large for words. One in a name, such as COVID-19, may go with the name."""
    if number.form is not Form.FIGURE:
        return False
    largest = _LARGEST_IN_WORDS if _AFTER_LETTER.match(side.text, number.start) else largest
    return number.value > largest or number.value != int(number.value) or bool(_LEADING_ZERO.fullmatch(number.figure))


def _are_rivals(lost: Number, new: Number) -> bool:
    """A number that may have gone into other words is surely wrong if another has come instead."""
    if Form.MONTH in (lost.form, new.form) or lost.form is new.form is Form.FIGURE:
        return lost.form is new.form
    return min(lost.value, new.value) > _LARGEST_IN_GRAMMAR


def _with_doubt(number: Number) -> Number:
    """Outside the Latin script, people often write 1,500 as English does, whatever their own decimal mark."""
    is_doubtful = _THREE_DECIMALS.fullmatch(number.figure) and number.value < 1000 * number.scale
    return replace(number, other_values=(number.value * 1000,)) if is_doubtful else number


def compare(
    source: str, source_lang: str | None, translation: str, target_lang: str | None
) -> tuple[list[Number], list[Number]]:
    """Gives the source's numbers that are lost or changed, and those of the translation that have no origin."""
    numbers = numbers_in(source, source_lang)
    given = Side(source, source_lang, numbers if is_readable(source_lang) else list(map(_with_doubt, numbers)))
    is_slight = all(one.form is Form.WORDS and one.value <= _LARGEST_IN_GRAMMAR for one in given.numbers)
    if is_slight and not DIGIT.search(translation):
        return [], []
    written = Side(translation, target_lang, numbers_in(translation, target_lang))
    absent = [number for number in given.numbers if not _is_in(number, given, written)]
    new = [number for number in written.numbers if not _is_in(number, written, given)]

    has_date = any(one.form is Form.MONTH for one in given.numbers)  # no word of grammar does duty for its day
    largest = _LARGEST_IN_WORDS if not is_readable(target_lang) else 0 if has_date else _LARGEST_IN_GRAMMAR
    are_words_sure = is_readable(source_lang) and is_readable(target_lang)
    rivals = [one for one in new if are_words_sure or one.form is not Form.WORDS]
    absent_surely = [one for one in absent if are_words_sure or one.form is not Form.WORDS]
    lost = [
        one
        for one in absent_surely
        if _cannot_hide(one, given, largest) or any(_are_rivals(one, own) for own in rivals)
    ]
    lost += [one for one in given.numbers if one not in absent and _lacks_unit(one, written)]
    invented = [one for one in new if is_readable(source_lang) and _cannot_hide(one, written, _LARGEST_IN_WORDS)]
    return lost, invented
