"""Finds the numbers in a text: figures in any script, words, Roman figures, and the months of dates."""

import enum
import functools
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal

import regex

from ...io.languages import LETTER, UNSPACED, conjunction, locale_of
from .words import abbreviations, any_of, folded, is_readable, month_names, number_words

DIGIT, _DIGITS, _OTHER_DIGIT = regex.compile(r"\d"), regex.compile(r"\d+"), regex.compile(r"[^\D0-9]")
_SIGNS = str.maketrans("٫٬،’٪％−", ".,,'%%-")
_FIGURE = r"(?:\d{1,3}+(?: \d{3}(?!\d))++|\d++)(?:[.,']\d++)*+(?:\p{Sc}\d\d(?!\d))?"  # 3€99 is 3,99 €
_GROUPED = regex.compile(
    r"(?P<whole>[1-9]\d{0,2}(?P<mark>[ .,'])(?:\d{2,3}(?P=mark))*\d{3})(?:(?!(?P=mark))[.,\p{Sc}](?P<part>\d+))?"
)
_PLAIN = regex.compile(r"(?P<whole>\d+)(?:[.,\p{Sc}](?P<part>\d+))?")
_ROMAN = regex.compile(
    rf"(?=[IVX]{{2}}|[VX]e\b)(?<!{LETTER})(?P<tens>X{{0,3}})(?P<ones>IX|IV|V?I{{0,3}})(?P<ending>\p{{Ll}}{{0,3}})\b"
)
_ROMAN_ONES = ["", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX"]
_UNITS_BEFORE = regex.compile(r"(?r)(?P<unit>(?<![^\s(\[])-)?(?:(?<!\d\s?)(?P<unit>[%\p{Sc}])\s?)?")
_UNIT_AFTER, _UNIT_INSIDE = regex.compile(r"\s?(?P<unit>[%\p{Sc}]|°(?:[CF]\b)?)(?!\d)"), regex.compile(r"\p{Sc}")
_HOUR, _AFTERNOON = regex.compile(r" ?h|:[0-5]\d(?!\d)"), regex.compile(r"(?:[:.]\d\d)? ?p\.? ?m\b")
_DOTTED_TIME, _WORD_AFTER = regex.compile(r"(?:[01]?\d|2[0-4])\.[0-5]\d"), regex.compile(r" ?(\p{L}[\p{L}\p{M}]*+)")
_BESIDE_DIGIT = regex.compile(r"(?<=\d\D{0,7})|\D{0,14}\d")


class Form(enum.Enum):
    FIGURE = enum.auto()
    WORDS = enum.auto()  # or Roman figures
    MONTH = enum.auto()


@dataclass(frozen=True)
class Number:
    """A date or a time is several numbers."""

    start: int
    end: int
    form: Form
    value: Decimal
    figure: str  # as it is written, but in the digits 0 to 9
    scale: int = 1  # from a word such as "million", which `value` includes
    units: tuple[str, ...] = ()  # a minus, a per cent sign or a currency's
    other_values: tuple[Decimal, ...] = ()  # what it may also mean, as 17h means 5 p.m.
    parts: tuple[Decimal, ...] = ()  # if it may be several numbers, as "12 150" may


def with_ascii_digits(text: str) -> str:
    return text if text.isascii() else _OTHER_DIGIT.sub(lambda digit: str(unicodedata.decimal(digit[0], 0)), text)


@functools.cache
def marks_of(language: str | None) -> tuple[str, str]:
    """Its decimal and its grouping mark."""
    locale = locale_of(language)
    return (locale.number_symbols["latn"]["decimal"], locale.number_symbols["latn"]["group"]) if locale else (".", ",")


def parsed(figure: str, language: str | None) -> tuple[str, str] | None:
    """Gives its whole part and its decimals, or None for a date or a list. Only the language tells what 1,500 is."""
    grouped, decimal_mark = _GROUPED.fullmatch(figure), marks_of(language)[0]
    is_decimal = grouped and grouped["mark"] == decimal_mark and figure.count(decimal_mark) == 1 and not grouped["part"]
    found = grouped if grouped and not is_decimal else _PLAIN.fullmatch(figure)
    return (found["whole"], found["part"] or "") if found else None


@functools.cache
def _run_pattern(language: str | None) -> regex.Pattern:
    """A figure with the words that multiply it, or number words in a row. German writes those as one."""
    words = number_words(language)
    word = f"(?P<item>{any_of(words)})"
    link = f"(?: ?{regex.escape(conjunction(language))} ?| ?)"
    in_words = rf"(?<!{LETTER}(?={LETTER})){word}(?:{link}{word}){{0,20}}(?!(?<={LETTER}){LETTER})"
    powers = any_of(form for form, own in words.items() if own.multiplies)
    may_be_inflected = "(?!)" if is_readable(language) else rf"(?<={LETTER}{{4}})"
    power = rf" ?(?P<item>{powers})(?:(?!{LETTER})|(?<={UNSPACED})|{may_be_inflected})"
    return regex.compile(rf"(?P<item>{_FIGURE})(?:{power}){{0,2}}|{in_words}")


@functools.cache
def _month_pattern(language: str | None) -> regex.Pattern:
    return regex.compile(rf"(?<!{LETTER}){any_of(month_names(language))}(?!{LETTER})")


def _figures(text: str, start: int, end: int, language: str | None) -> Iterator[Number]:
    figure, groups = text[start:end], list(_DIGITS.finditer(text, start, end))
    found = parsed(figure, language)
    if found is None:
        yield from (Number(group.start(), group.end(), Form.FIGURE, Decimal(group[0]), group[0]) for group in groups)
        return
    value = Decimal("".join(DIGIT.findall(found[0])) + "." + found[1])
    is_decimal = found[1] and len(groups) == 2 and ("," not in figure or marks_of(language)[0] == ",")
    is_spaced = " " in figure and (groups[2:] or groups[1][0].startswith("0"))
    is_amount = is_spaced or (is_readable(language) and _GROUPED.fullmatch(figure))
    may_be_several = groups[1:] and not is_amount and (not is_decimal or _DOTTED_TIME.fullmatch(figure))
    others = [value - 12] if 12 < value <= 24 and _HOUR.match(text, end) else []
    others += [value + 12] if value < 12 and _AFTERNOON.match(text, end) else []
    word = _WORD_AFTER.match(text, end)
    scale = abbreviations(language).get(word[1], 1) if word else 1
    if scale > 1 and _UNIT_INSIDE.match(text, word.end()):  # 5 M€ is no length
        yield Number(start, word.end(), Form.FIGURE, value * scale, figure, scale)
        return
    others += [value * scale] if scale > 1 else []
    parts = tuple(Decimal(group[0]) for group in groups if may_be_several)
    yield Number(start, end, Form.FIGURE, value, figure, other_values=tuple(others), parts=parts)


def _items(text: str, language: str | None) -> Iterator[Number]:
    """Each figure and each number word by itself. One that multiplies has a scale."""
    for run in _run_pattern(language).finditer(text):
        for start, end in run.spans("item"):
            word = number_words(language).get(text[start:end])
            if word is None:
                yield from _figures(text, start, end, language)
            else:
                scale = word.value if word.multiplies else 1
                yield Number(start, end, Form.WORDS, Decimal(word.value), str(word.value), scale)


def _composed(text: str, language: str | None) -> list[Number]:
    """Joins the items of "two hundred and five" or 3万5千: each multiplies the smaller ones before it, or is added."""
    numbers: list[Number] = []
    terms: list[Decimal] = []  # their sum is the last of the numbers
    room = Decimal(0)  # a further term must be below this
    for item in _items(text, language):
        last = numbers[-1] if numbers else None
        gap = text[last.end : item.start].strip() if last else None
        is_linked = last and last.form is item.form is Form.WORDS and gap == conjunction(language)
        is_coin = last and last.form is Form.FIGURE and item.scale == 100 and text[item.start].isascii()  # 46 cents
        is_power = item.form is Form.WORDS and item.scale > 1
        if last and is_power and gap == "" and not is_coin and (terms[-1] < item.scale or last.scale == 1):
            smaller = [term for term in terms if term < item.scale] or terms[-1:]
            terms = [*terms[: -len(smaller)], sum(smaller, Decimal(0)) * item.scale]
        elif last and item.scale == 1 and item.value < room and (gap == "" or is_linked):
            terms = [*terms, item.value]
        else:
            terms, last = [item.value], None
        room = item.value if item.form is Form.WORDS and item.value % 100 == 0 else Decimal(0)
        if last is None:
            numbers.append(item)
            continue
        total = sum(terms, Decimal(0))
        figure, scale = last.figure if last.form is Form.FIGURE else str(total), max(last.scale, item.scale)
        numbers[-1] = Number(last.start, item.end, last.form, total, figure, scale, parts=tuple(terms[1:] and terms))
    return numbers


def _with_units(number: Number, text: str) -> Number:
    before, after = _UNITS_BEFORE.match(text, 0, number.start), _UNIT_AFTER.match(text, number.end)
    units = [*before.captures("unit"), *_UNIT_INSIDE.findall(number.figure), *([after["unit"]] if after else [])]
    end = after.end() if after else number.end
    return (
        replace(number, start=before.start(), end=end, units=tuple(sorted(units, key="-".__ne__))) if units else number
    )


def numbers_in(text: str, language: str | None) -> list[Number]:
    has_digit = DIGIT.search(text)
    text = with_ascii_digits(text).translate(_SIGNS) if has_digit else text
    plain = folded(text)
    numbers = [_with_units(one, text) if one.form is Form.FIGURE else one for one in _composed(plain, language)]
    for roman in _ROMAN.finditer(text):
        value = 10 * len(roman["tens"]) + _ROMAN_ONES.index(roman["ones"])
        numbers.append(Number(roman.start(), roman.end(), Form.WORDS, Decimal(value), f"{value}{roman['ending']}"))
    for month in _month_pattern(language).finditer(plain) if has_digit else ():
        if _BESIDE_DIGIT.match(text, month.start()):
            value = month_names(language)[month[0]]
            numbers.append(Number(month.start(), month.end(), Form.MONTH, Decimal(value), str(value)))
    return numbers
