"""How a language writes numbers, from Unicode's CLDR."""

import contextlib
import functools
import itertools
from typing import Any

import regex

from ...io.languages import LETTER, base_language, locale_of

_MOST_SPELT_DIGITS = 12
MONTH, POWER = "month ", "power "  # how the values of "June" and "million" begin
_SHORT_POWER = r"(?<=\d ?)(?:m|mn|b|bn|tn|mds?|mrd|mio|mln|mld)\b"
_JOINS = regex.compile(r"[\s\p{Pd}]+")


@functools.cache
def _speller(language: str | None) -> Any:
    from unicode_rbnf import RbnfEngine

    code = base_language(language)
    return RbnfEngine.for_language(code) if code in RbnfEngine.get_supported_languages() else None


def can_spell(language: str | None) -> bool:
    return _speller(language) is not None


def cardinal(number: int, language: str | None) -> str | None:
    return _speller(language).format_number(number).text if can_spell(language) else None


@functools.lru_cache(maxsize=4096)
def _forms(number: int, language: str | None) -> regex.Pattern:
    """As a cardinal, an ordinal or a year in any gender and case, or as a month."""
    from unicode_rbnf import FormatPurpose
    from unicode_rbnf.engine import RbnfError

    forms, locale = set(), locale_of(language)
    for purpose in (FormatPurpose.CARDINAL, FormatPurpose.ORDINAL, FormatPurpose.YEAR) if can_spell(language) else ():
        with contextlib.suppress(ValueError, RbnfError):  # not every language has each kind
            forms.update(_speller(language).format_number(number, purpose).text_by_ruleset.values())
    if locale and 1 <= number <= 12:
        forms.update(locale.months[context]["wide"][number] for context in ("format", "stand-alone"))
    if base_language(language) == "en":  # "a hundred and one"
        forms |= {regex.sub(r"^one (?=hundred|thousand|[mb]illion)", "", form) for form in forms}
    between = r"[\s\p{Pd},]*+(?:and )?"
    words = (
        between.join(map(regex.escape, _JOINS.split(form.removesuffix("s")))) for form in forms if not form[0].isdigit()
    )
    return regex.compile(rf"(?i)(?<!{LETTER})(?:{'|'.join(words) or '(?!)'})s?(?!{LETTER})")


def _roman(number: int) -> str:
    units = ("", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX")
    return "X" * (number // 10) + units[number % 10]


def count_spelt(value: str, text: str, language: str | None) -> int:
    """How often `text` has this whole number without digits."""
    if not value.removeprefix("-").isdecimal() or len(value) > _MOST_SPELT_DIGITS:
        return 0
    number = int(value)
    numerals = regex.findall(rf"\b{_roman(number)}(?:e|er|ème|th)?\b", text) if 1 < number < 40 else ()
    return len(_forms(number, language).findall(text)) + len(numerals)


@functools.cache
def named_values(language: str | None) -> dict[str, str]:
    """Its words for the months, a million, a billion and a trillion, the usual form first."""
    if (locale := locale_of(language)) is None:
        return {}
    named: dict[str, str] = {}
    for context in ("format", "stand-alone"):
        named |= {word: f"{MONTH}{month}" for month, word in locale.months[context]["wide"].items()}
    patterns = locale.compact_decimal_formats.get("long", {})
    for plural, power in itertools.product(sorted(patterns, key="other".__ne__), (6, 9, 12)):
        if (own := patterns[plural].get(str(10**power))) and own.pattern.count("0") == 1:
            named[" ".join(own.suffix[0].split())] = f"{POWER}{power}"
    return {word: value for word, value in named.items() if regex.fullmatch(r"\p{L}[\p{L}\p{M} ]+", word)}


def count_named(value: str, text: str, language: str | None) -> int:
    """How often `text` has this month or power, even inflected or cut short. Without a word for it, any text does."""
    words = [word for word, own in named_values(language).items() if own == value]
    if not words or (locale := locale_of(language)) is None:
        return len(text)
    forms = [regex.escape(word[:-1] if word[3:] or not word.isascii() else word) for word in words]
    if value.startswith(MONTH):
        short = locale.months["format"]["abbreviated"][int(value.removeprefix(MONTH))]
        forms += [rf"{regex.escape(short.rstrip('.'))}\b"]
    pattern = rf"(?<![a-z])(?:{'|'.join(forms)})" + f"|{_SHORT_POWER}" * value.startswith(POWER)
    return len(regex.findall(pattern, text, regex.IGNORECASE))
