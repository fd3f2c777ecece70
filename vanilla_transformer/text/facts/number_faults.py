"""Finds the numbers that a translation has lost, changed or invented."""

from collections import Counter

import regex

from .number_words import MONTH, POWER, can_spell, count_named, count_spelt
from .numbers import Languages, Number, numbers_in

_HALF_DAY = regex.compile(r"(?i)(?<![a-z])[ap]\.? ?m\b")
_MINUS = regex.compile(r"(?i)\b(?:minus|moins|menos|meno|min|negative|below|минус)\b")
_UNIT_WORDS = {
    "%": r"per ?cent|pour ?cent|pro[zc]ent|por ?c(?:ie|e)nt|процент",
    "€": r"eur|евро",
    "$": r"d[oó]ll?ar|usd|доллар",
    "£": r"pound|livre|pfund|libra|sterlin|gbp|фунт",
}
_LARGEST_SPELT = 100  # where we cannot read a language's words, numbers up to this may be among them


def _unexplained(values: Counter[str], text: str, language: str | None) -> Counter[str]:
    """Those that `text` does not have in words."""

    def in_words(value: str) -> int:
        if value in _UNIT_WORDS:
            return len(regex.findall(rf"(?i){_UNIT_WORDS[value]}|{regex.escape(value)}", text))
        return (count_named if value.startswith((MONTH, POWER)) else count_spelt)(value, text, language)

    return values - Counter({value: in_words(value) for value in values})


def _twin(value: str, context: str) -> str:
    """Another way to write it: 5 p.m. for 17, minus 12 for -12, 6 for June, or the 50s for the 1950s."""
    if value.startswith(MONTH):
        return value.removeprefix(MONTH)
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


def _hours_as_minutes(given: list[Number], written: list[Number]) -> list[Number]:
    """As in 9:17 for "de 9h à 17h"."""
    before, after = ({own for one in side for own in one.match.captures("minute")} for side in (given, written))
    return [one for one in given if one.match["bare_hour"] and (after - before).intersection(one.values)]


def faults(source: str, translation: str, languages: Languages) -> tuple[list[Number], list[Number]]:
    """The source's numbers that are lost or changed, and those of the translation that have no origin."""
    given, written = numbers_in(source, *languages), numbers_in(translation, *languages[::-1])
    before, after = (Counter(value for number in side for value in number.values) for side in (given, written))
    lost, invented = before - after, after - before
    if not lost and not invented:
        return _scattered(given, written) or _hours_as_minutes(given, written), []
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
