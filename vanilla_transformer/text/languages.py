"""Language codes as users give them."""

import re

from ..errors import UserError


def without_region(language: str | None) -> str:
    """Both pt-BR and PT_br give pt."""
    return re.split("[-_]", (language or "").lower())[0]


def require_languages(source_lang: str | None, target_lang: str | None) -> tuple[str, str]:
    if not source_lang or not target_lang:
        raise UserError("Name the two languages, as in --source-lang en --target-lang de.")
    return source_lang, target_lang
