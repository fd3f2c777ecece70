"""How a language writes numbers, from Unicode's CLDR."""

import contextlib
import functools
from typing import Any

import regex

from ...io.languages import LETTER, base_language, locale_of

_MOST_SPELT_DIGITS = 12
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
