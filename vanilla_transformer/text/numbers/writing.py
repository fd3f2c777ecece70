"""Writes a number as another language does."""

import functools

import regex
from babel.numbers import format_compact_decimal, format_decimal

from ...io.languages import locale_of, script_of
from .reading import Form, Number, marks_of, parsed, with_ascii_digits

_LARGEST_FORMATTED = 10**15


def localised(number: Number, source_lang: str | None, target_lang: str | None) -> str:
    """Gives it the target language's marks, and its unit on the side where that language has it."""
    locale = locale_of(target_lang) or locale_of(source_lang) or locale_of("en")
    assert locale is not None
    if number.form is Form.MONTH:
        return locale.months["format"]["wide"][int(number.value)]
    if number.scale > 1 and number.value > _LARGEST_FORMATTED:
        figure = f"{number.value:f}"
    elif number.form is Form.FIGURE and number.scale >= 10**6:
        figure = format_compact_decimal(number.value, format_type="long", locale=locale, fraction_digits=12)
    elif number.form is Form.WORDS or number.scale > 1:
        figure = format_decimal(number.value, locale=locale)
    else:
        whole, decimals = parsed(number.figure, source_lang) or (number.figure, "")
        decimal_mark, group_mark = marks_of(str(locale))
        if not whole.isdecimal():  # in threes, which every language reads, though India also writes 15,00,000
            whole = group_mark.join(reversed(regex.findall(r"(?r)\d{1,3}", regex.sub(r"\D", "", whole))))
        figure = whole + (decimal_mark + decimals if decimals else "")
    for unit in reversed(number.units):
        if unit == "-":
            figure = unit + figure
        elif unit[0] == "°":
            figure += " " * (unit != "°") + unit
        else:
            pattern = locale.percent_formats[None] if unit == "%" else locale.currency_formats["standard"]
            before, after = (regex.sub("[%¤]", unit, affixes[0]) for affixes in (pattern.prefix, pattern.suffix))
            figure = before + figure + after
    return figure


@functools.cache
def _foreign_digits(language: str | None) -> regex.Pattern:
    script = script_of(language)
    if script is None:
        return regex.compile("(?!)")
    # These codes name mixtures of scripts, none of which has digits of its own.
    own = "Zyyy" if script in ("Hans", "Hant", "Jpan", "Kore") else script
    return regex.compile(rf"[^\D\p{{scx=Zyyy}}\p{{scx={own}}}]")


def with_own_digits(text: str, language: str | None) -> str:
    """Digits of a script that the language is not written in become 0 to 9."""
    return text if text.isascii() else _foreign_digits(language).sub(lambda digit: with_ascii_digits(digit[0]), text)
