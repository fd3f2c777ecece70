"""Recognises a language however a file spells it: de, DE-at, deu, German, Deutsch, text_de."""

import functools
import re
from collections.abc import Sequence

from babel import Locale
from babel.core import get_global
from babel.localedata import exists

_FILLER_WORDS = {"text", "sentence", "sentences", "string", "segment", "translation", "source", "target", "src", "tgt"}


def words_of(label: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", label).casefold())


@functools.cache
def _codes_by_english_name() -> dict[str, str]:
    return {" ".join(words_of(name)): code for code, name in Locale("en").languages.items()}


@functools.lru_cache(maxsize=1024)
def _parse(label: str) -> tuple[str, ...]:
    """The language's shortest code, then any script and region."""
    words = [word for word in words_of(label) if word not in _FILLER_WORDS] or words_of(label) or [""]
    if code := _codes_by_english_name().get(" ".join(words)):
        words = words_of(code)
    elif "(" in label:  # "German (Austria)"
        words[0] = _codes_by_english_name().get(words[0], words[0])
    elif any(len(word) > 4 for word in words[1:]):  # a phrase that happens to start with a code
        return (" ".join(words),)
    alias = words_of(get_global("language_aliases").get(words[0], words[0]))
    return (alias[0] if len(words[0]) == 3 else words[0], *(word for word in words[1:] if word != "xx"))


def is_language(label: str) -> bool:
    return _parse(label)[0] in Locale("en").languages


@functools.lru_cache(maxsize=4096)
def closeness(label: str, language: str, written_in: tuple[str, ...] = ()) -> int:
    """3 for the same spelling, 2 for the same language, 1 if only one names a region, else 0."""
    if label.strip().casefold() == language.casefold():
        return 3
    found, wanted = _parse(label), _parse(language)
    if found == wanted:
        return 2
    locales = [Locale(code) for code in (_parse(other)[0] for other in written_in) if exists(code)]
    if any(locale.languages.get(wanted[0], "\0").casefold() == label.strip().casefold() for locale in locales):
        return 1
    return int(found[0] == wanted[0] and (set(found) < set(wanted) or set(wanted) < set(found)))


def best_matches(labels: Sequence[str], language: str, written_in: tuple[str, ...] = ()) -> list[int]:
    """Indices of the labels that name `language` best. More than one means that it is ambiguous."""
    scores = [closeness(label, language, written_in) if len(label) < 60 else 0 for label in labels]
    best = max(scores, default=0)
    return [index for index, score in enumerate(scores) if score == best > 0]
