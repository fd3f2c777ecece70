"""Finds the numbers in a text, and writes a number for another language."""

import functools
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

import regex

from ...io.languages import LETTER, locale_of
from .number_words import MONTH, POWER, named_values

Languages = tuple[str | None, str | None]
_DIGIT = regex.compile(r"\d")
_FIGURE = r"(?:\d{1,3}+(?: \d{3}(?!\d))++|\d++)(?:[.,'’]\d++)*+"
_CLOCK = r"(?P<hour>[012]?\d)(?::| ?[hH] ?)(?P<minute>[0-5]\d)(?![\d:])"
_AFTER_DAY = r"(?<=\d(?:er|st|nd|rd|th|\.)? (?:de |of )?)"
_KINDS = (
    rf"{_CLOCK}(?:(?P<link>[-–]){_CLOCK})?",
    r"(?P<phone>0\d(?:[ .]\d\d){3,}+)(?!\d)",
    # Other digits after a letter are left alone: some languages spell with them, and Q3 is T3 in French.
    rf"(?P<code>[A-Z]++\d[A-Z\d]++(?:[-/.]\d[A-Z\d]*+)*+|\d++[A-Zx]++\d[A-Z\dx]*+)(?!{LETTER})",
    rf"(?P<name>(?<=\d )\L<powers>|{_AFTER_DAY}\L<months>|\L<months>(?= (?:de )?\d))(?!{LETTER})",
    rf"(?P<sign>(?<![^\s(\[])[-−])?(?:(?P<unit>\p{{Sc}}) ?)?(?P<figure>{_FIGURE})"
    rf"(?:h?(?P<link>[-–/:])(?P<figure>{_FIGURE}))*+(?P<bare_hour>h(?!{LETTER}))?"
    rf"(?(unit)|(?: ?(?P<unit>[%‰\p{{Sc}}])(?P<cents>(?<=\d\p{{Sc}})\d\d(?![.,]?\d))?)?)",
)
_GROUPED = regex.compile(
    r"(?P<whole>[1-9]\d{0,2}(?P<mark>[ .,'’])(?:\d{2,3}(?P=mark))*\d{3})(?:(?!(?P=mark))[.,](?P<part>\d+))?"
)
_PLAIN = regex.compile(r"(?P<whole>\d+)(?:[.,](?P<part>\d+))?")


class Number(NamedTuple):
    """A figure with its sign and unit, a time, a range, a date, a phone number, a code, or a word such as "million".

    `values` are free of any language.
    """

    match: regex.Match
    values: tuple[str, ...]

    @property
    def text(self) -> str:
        return self.match[0]


@functools.cache
def _expression(language: str | None) -> regex.Pattern:
    months, powers = (
        [word for word, value in named_values(language).items() if value.startswith(kind)] or ["\n"]
        for kind in (MONTH, POWER)
    )
    return regex.compile(rf"(?<!{LETTER})(?:{'|'.join(_KINDS)})", months=months, powers=powers)


def _marks(language: str | None, other: str | None) -> tuple[str, str]:
    """Its decimal and its grouping mark. A language that CLDR lacks is taken to follow the other."""
    locale = locale_of(language) or locale_of(other)
    symbols = locale.number_symbols["latn"] if locale else {"decimal": ".", "group": ","}
    return symbols["decimal"], symbols["group"]


def _parsed(figure: str, decimal_mark: str) -> regex.Match | None:
    """None for a date or a list, such as 12.3.2020. Only the language tells what 1,500 is."""
    grouped = _GROUPED.fullmatch(figure)
    is_decimal = grouped and grouped["mark"] == decimal_mark and figure.count(decimal_mark) == 1 and not grouped["part"]
    return grouped if grouped and not is_decimal else _PLAIN.fullmatch(figure)


def _times(match: regex.Match) -> list[tuple[str, str]]:
    return list(zip(match.captures("hour"), match.captures("minute"), strict=True))


def _is_date(match: regex.Match) -> bool:
    """Or a score or a fraction. One dash makes a range."""
    return match.captures("link") not in ([], ["-"], ["–"])


def _figures(match: regex.Match, decimal_mark: str) -> list[str]:
    """3€99 is 3,99 €."""
    return [figure + (decimal_mark + match["cents"] if match["cents"] else "") for figure in match.captures("figure")]


def _values(match: regex.Match, language: str | None, decimal_mark: str) -> Iterator[str]:
    yield from (named_values(language)[name] for name in match.captures("name"))
    yield from match.captures("code")
    yield from (str(int(part)) for time in _times(match) for part in time if part != "00")
    if match["phone"]:
        yield "".join(_DIGIT.findall(match[0]))
    for place, figure in enumerate(_figures(match, decimal_mark)):
        if (parsed := _parsed(figure, decimal_mark)) is None or _is_date(match):
            yield from (part.removeprefix("0") or "0" for part in regex.findall(r"\d+", figure))
        else:
            whole, part = "".join(_DIGIT.findall(parsed["whole"])), (parsed["part"] or "").rstrip("0")
            yield "-" * bool(match["sign"] and not place) + whole + f".{part}" * bool(part)
    yield from match.captures("unit")


def numbers_in(text: str, language: str | None, other: str | None) -> list[Number]:
    if not _DIGIT.search(text):
        return []
    plain = "".join(str(unicodedata.decimal(c)) if c.isdecimal() else " " if c.isspace() else c for c in text)
    mark = _marks(language, other)[0]
    return [Number(match, tuple(_values(match, language, mark))) for match in _expression(language).finditer(plain)]


def _regrouped(whole: str, mark: str) -> str:
    """In threes, which every language reads, though India also writes 15,00,000."""
    return whole if whole.isdecimal() else mark.join(regex.findall(r"(?r)\d{1,3}", regex.sub(r"\D", "", whole))[::-1])


def localised(number: Number, languages: Languages) -> str:
    """With the target language's marks, and its unit on the side where that language has it."""
    match, locale = number.match, locale_of(languages[1])
    link = match["link"] or ""
    if match["hour"]:
        return link.join(map(":".join, _times(match)))
    if match["name"]:
        return next((word for word, own in named_values(languages[1]).items() if own in number.values), number.text)
    mark = _marks(*languages)[0]
    parsed = [_parsed(figure, mark) for figure in _figures(match, mark)]
    if not parsed or None in parsed or _is_date(match) or match["bare_hour"] or locale is None:
        return number.text
    decimal_mark, group_mark = _marks(*languages[::-1])
    figure = link.join(
        _regrouped(own["whole"], group_mark) + (decimal_mark + own["part"] if own["part"] else "")
        for own in filter(None, parsed)
    )
    if unit := match["unit"]:
        pattern = locale.percent_formats[None] if unit in "%‰" else locale.currency_formats["standard"]
        before, after = (regex.sub("[%¤]", unit, own[0]) for own in (pattern.prefix, pattern.suffix))
        figure = before + figure + after
    return (match["sign"] or "") + figure
