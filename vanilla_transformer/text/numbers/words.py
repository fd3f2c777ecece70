"""A language's words for numbers, months and units, all from Unicode's CLDR."""

import contextlib
import functools
import itertools
from collections.abc import Iterable
from typing import NamedTuple

import regex
from unicode_rbnf import RbnfEngine
from unicode_rbnf.engine import RbnfError

from ...io.languages import base_language, locale_of, script_of

_JOINT = regex.compile(r"[^\S ]|\p{Pd}(?!\d)")  # 10-150 is not 10 150
_CURRENCIES = {"$": "USD", "€": "EUR", "£": "GBP", "¥": "JPY", "₹": "INR"}
_POWERS = [10**exponent for exponent in range(2, 13)]


class Word(NamedTuple):
    value: int
    multiplies: bool = False  # as "hundred" and "million" do


def folded(text: str) -> str:
    """In lower case, with a space for any space or dash, and as long as it was."""
    return _JOINT.sub(" ", text.replace("İ", "i").lower())


def any_of(words: Iterable[str]) -> str:
    """A pattern for the longest of `words`. It branches letter by letter, which is far quicker than a list."""
    branches, may_end = [], False
    for letter, group in itertools.groupby(sorted(words), lambda word: word[:1]):
        if letter:
            branches.append(regex.escape(letter) + any_of(word[1:] for word in group))
        else:
            may_end = True
    if not branches:
        return "" if may_end else "(?!)"
    return f"(?:{'|'.join(branches)}){'?' * may_end}" if may_end or branches[1:] else branches[0]


@functools.cache
def _speller(language: str | None) -> RbnfEngine | None:
    code = {"nb": "no"}.get(base_language(language), base_language(language))
    return RbnfEngine.for_language(code) if code in RbnfEngine.get_supported_languages() else None


@functools.lru_cache(maxsize=1024)
def spellings(number: int, language: str | None, kind: str = "spellout") -> list[str]:
    """Gives the number in each gender and case, by the rule sets whose names start with `kind`."""
    speller = _speller(language)
    if speller is None:
        return []
    names = [name for name, rules in speller.rulesets.items() if name.startswith(kind) and not rules.is_private]
    with contextlib.suppress(ValueError, RbnfError):  # not every language has each kind
        return list(dict.fromkeys(speller.format_number(number, ruleset_names=names).text_by_ruleset.values()))
    return []


def cardinal(number: int, language: str | None) -> str | None:
    speller = _speller(language)
    return speller.format_number(number).text if speller else None


@functools.cache
def is_readable(language: str | None) -> bool:
    """Whether a number that we do not find in its text is surely not there.

    CLDR has only the standard forms. In other scripts than Latin, people also spell English loans by ear.
    """
    return script_of(language) == "Latn" and _speller(language) is not None


def _compact_words(language: str | None, width: str) -> dict[str, int]:
    locale = locale_of(language)
    forms = locale.compact_decimal_formats.get(width, {}).values() if locale else ()
    patterns = [(int(power), pattern) for by_power in forms for power, pattern in by_power.items()]
    return {folded(own.suffix[0]).strip(" ."): power for power, own in patterns if own.pattern.count("0") == 1}


@functools.cache
def abbreviations(language: str | None) -> dict[str, int]:
    """Such as k and M, which may also be units."""
    return _compact_words(language, "short")


@functools.cache
def number_words(language: str | None) -> dict[str, Word]:
    """The words from which its numbers are built, by their `folded` form."""
    words: dict[str, Word] = {}
    for number in range(1, 101):
        words |= dict.fromkeys(spellings(number, language, "spellout-ordinal"), Word(number))
    for number in (*range(100), *range(200, 1000, 100)):
        forms = spellings(number, language, "spellout-cardinal") + spellings(number, language, "spellout-numbering")
        words |= dict.fromkeys(forms, Word(number))
    words = {folded(form): word for form, word in words.items()}

    powers = _compact_words(language, "long")
    for power, count in itertools.product(_POWERS, (1, 2)):  # "two hundred" without its "two"
        counts = regex.compile(any_of(map(folded, spellings(count, language, "spellout-cardinal"))))
        for form in map(folded, spellings(count * power, language, "spellout-cardinal")):
            found = counts.match(form)
            rest = form[found.end() :].strip() if found else form * (count == 1)
            if rest not in words and not any(rest.endswith(known) for known in powers if known):
                powers[rest] = power
    words |= {form: Word(power, multiplies=True) for form, power in powers.items()}
    return {form: word for form, word in words.items() if regex.fullmatch(r"\p{L}\D*", form)}


@functools.cache
def month_names(language: str | None) -> dict[str, int]:
    locale = locale_of(language)
    forms = itertools.product(("format", "stand-alone"), ("wide", "abbreviated")) if locale else ()
    names = {name: month for use, width in forms for month, name in locale.months[use][width].items()}  # type: ignore[union-attr]
    return {folded(name).rstrip("."): month for name, month in names.items() if regex.fullmatch(r"\D+", name)}


@functools.cache
def unit_words(symbol: str, language: str | None) -> list[str]:
    """The words of the name of a currency, or of the sign for per cent, degrees or minus."""
    from babel.units import get_unit_name

    locale = locale_of(language)
    if locale is None:
        return []
    if symbol == "%":
        names = [(get_unit_name("concentr-percent", locale=locale) or "").replace(" ", "")]
    elif symbol[0] == "°":
        names = [get_unit_name("angle-degree", locale=locale) or ""]
    elif symbol == "-":
        names = [form.removesuffix(cardinal(5, language) or "") for form in spellings(-5, language)]
    else:
        code = _CURRENCIES.get(symbol, "")
        names = [locale.currencies.get(code, ""), code]
    return [word for name in names for word in folded(name).split() if word[2:] or not word.isascii()]
