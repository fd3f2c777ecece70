"""Language codes as users give them, and how languages are written."""

import re

from ..errors import UserError

# For the `regex` module: a character of a script that has no spaces between words, and a part of any other word.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}ー]"
LETTER = rf"(?:(?!{UNSPACED})[\p{{L}}\p{{M}}\p{{Nd}}])"


def without_region(language: str | None) -> str:
    """Both pt-BR and PT_br give pt."""
    return re.split("[-_]", (language or "").lower())[0]


def spaces_words(language: str | None) -> bool:
    return without_region(language) not in ("ja", "zh")


def require_languages(source_lang: str | None, target_lang: str | None) -> tuple[str, str]:
    if not source_lang or not target_lang:
        raise UserError("Name the two languages, as in --source-lang en --target-lang de.")
    return source_lang, target_lang
