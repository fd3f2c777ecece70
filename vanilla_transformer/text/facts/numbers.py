"""Finds the numbers that a translation has lost, changed or invented, and writes a number for another language."""

import unicodedata
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import regex

from ...io.languages import LETTER, locale_of
from .number_words import can_spell, count_spelt

Languages = tuple[str | None, str | None]
_DIGIT = regex.compile(r"\d")
_FIGURE = r"(?:\d{1,3}+(?: \d{3}(?!\d))++|\d++)(?:[.,'’]\d++)*+"
_CLOCK = r"(?P<hour>[012]?\d)(?::| ?[hH] ?)(?P<minute>[0-5]\d)(?![\d:])"
# Digits after a letter are part of a word, as in H1N1, or are letters themselves, as in some languages' spelling.
_EXPRESSION = regex.compile(
    rf"(?<!{LETTER})(?:{_CLOCK}(?:(?P<link>[-–]){_CLOCK})?|(?P<phone>0\d(?:[ .]\d\d){{3,}}+)(?!\d)"
    rf"|(?P<sign>(?<![^\s(\[])[-−])?(?:(?P<unit>\p{{Sc}}) ?)?(?P<figure>{_FIGURE})"
    rf"(?:(?P<link>[-–/:])(?P<figure>{_FIGURE}))*+(?(unit)|(?: ?(?P<unit>[%‰\p{{Sc}}]))?))"
)
_GROUPED = regex.compile(
    r"(?P<whole>[1-9]\d{0,2}(?P<mark>[ .,'’])(?:\d{2,3}(?P=mark))*\d{3})(?:(?!(?P=mark))[.,](?P<part>\d+))?"
)
_PLAIN = regex.compile(r"(?P<whole>\d+)(?:[.,](?P<part>\d+))?")
_HALF_DAY = regex.compile(r"(?i)(?<![a-z])[ap]\.? ?m\b")
_MINUS = regex.compile(r"(?i)\b(?:minus|moins|menos|meno|min|negative|below|минус)\b")
_UNIT_WORDS = {
    "%": r"per ?cent|pour ?cent|pro[zc]ent|por ?c(?:ie|e)nt|процент",
    "€": r"eur|евро",
    "$": r"d[oó]ll?ar|usd|доллар",
    "£": r"pound|livre|pfund|libra|sterlin|gbp|фунт",
}
_LARGEST_SPELT = 100  # where we cannot read a language's words, numbers up to this may be among them


class Number(NamedTuple):
    """A figure with its sign and unit, a time, a range of these, a date or a phone number, and its bare `values`."""

    match: regex.Match
    values: tuple[str, ...]

    @property
    def text(self) -> str:
        return self.match[0]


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


def _values(match: regex.Match, decimal_mark: str) -> Iterator[str]:
    yield from (str(int(part)) for time in _times(match) for part in time if part != "00")
    if match["phone"]:
        yield "".join(_DIGIT.findall(match[0]))
    for place, figure in enumerate(match.captures("figure")):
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
    return [Number(match, tuple(_values(match, _marks(language, other)[0]))) for match in _EXPRESSION.finditer(plain)]


def _unexplained(values: Counter[str], text: str, language: str | None) -> Counter[str]:
    """Those that `text` does not have in words."""

    def in_words(value: str) -> int:
        if value in _UNIT_WORDS:
            return len(regex.findall(rf"(?i){_UNIT_WORDS[value]}|{regex.escape(value)}", text))
        return count_spelt(value, text, language)

    return values - Counter({value: in_words(value) for value in values})


def _twin(value: str, context: str) -> str:
    """Another way to write it: 5 p.m. for 17, minus 12 for -12, or the 50s for the 1950s."""
    if len(value) == 2 and value.isdecimal() and 12 < int(value) <= 24 and _HALF_DAY.search(context):
        return str(int(value) - 12)
    if len(value) == 4 and regex.search(rf"{regex.escape(value)}(?<=0)['’]?(?:s|er)\b", context):
        return value[2:]
    return value[1:] if value[0] == "-" and _MINUS.search(context) else ""


def _scattered(given: list[Number], written: list[Number]) -> list[Number]:
    """The parts of a date, a time or a range may change their order, but no other number may come between them."""
    linked = [number for number in given if number.values[1:] and (number.match["link"] or number.match["hour"])]
    values, sizes = [value for number in written for value in number.values], {len(one.values) for one in linked}
    runs = {tuple(sorted(values[start : start + size])) for size in sizes for start in range(len(values))}
    return [number for number in linked if tuple(sorted(number.values)) not in runs]


def faults(source: str, translation: str, languages: Languages) -> tuple[list[Number], list[Number]]:
    """The source's numbers that are lost or changed, and those of the translation that have no origin."""
    given, written = numbers_in(source, *languages), numbers_in(translation, *languages[::-1])
    before, after = (Counter(value for number in side for value in number.values) for side in (given, written))
    lost, invented = before - after, after - before
    if not lost and not invented:
        return _scattered(given, written), []
    for one, other in ((lost, invented), (invented, lost)):
        for value in list(one.elements()):
            twin = _twin(value, f"{source} {translation}")
            if other[twin] > 0:
                one[value], other[twin] = one[value] - 1, other[twin] - 1
    for hour, number in ((int(number.match["hour"]), number) for number in written if number.match["hour"]):
        if any(count_spelt(str(own), source, languages[0]) for own in (hour, hour + 12)):  # "half past two"
            invented -= Counter(number.values)
    lost, invented = _unexplained(lost, translation, languages[1]), _unexplained(invented, source, languages[0])
    if not lost and not can_spell(languages[0]):
        return [], []
    if not invented and not can_spell(languages[1]) and all(v.isdecimal() and float(v) <= _LARGEST_SPELT for v in lost):
        return [], []
    return [n for n in given if any(map(lost.get, n.values))], [n for n in written if any(map(invented.get, n.values))]


def _regrouped(whole: str, mark: str) -> str:
    """In threes, which every language reads, though India also writes 15,00,000."""
    return whole if whole.isdecimal() else mark.join(regex.findall(r"(?r)\d{1,3}", regex.sub(r"\D", "", whole))[::-1])


def localised(number: Number, languages: Languages) -> str:
    """With the target language's marks, and its unit on the side where that language has it."""
    match, locale = number.match, locale_of(languages[1])
    link = match["link"] or ""
    if match["hour"]:
        return link.join(map(":".join, _times(match)))
    parsed = [_parsed(figure, _marks(*languages)[0]) for figure in match.captures("figure")]
    if not parsed or None in parsed or _is_date(match) or locale is None:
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
