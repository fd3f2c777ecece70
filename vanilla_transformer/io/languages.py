"""Recognises a language however it is spelt (de, DE-at, deu, German, Deutsch, text_de), and knows how it is written."""

import contextlib
import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

from babel import Locale, UnknownLocaleError
from babel.core import get_global, parse_locale
from babel.localedata import exists

from ..errors import UserError

# For the `regex` module: a character of a script that has no spaces between words, and a part of any other word.
# Unicode's "complex context" is that of Thai, Lao, Khmer, Burmese and their kin.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Line_Break=Complex_Context}"
UNSPACED = f"[{_UNSPACED}]"
LETTER = rf"[^{_UNSPACED}\p{{Z}}\p{{P}}\p{{S}}\p{{C}}\p{{Nl}}\p{{No}}]"
# How a vocabulary spells one byte of a character that it lacks.
BYTE_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")
_KEEP_THE_DOT = ("tr", "az")  # of their i, by Unicode's SpecialCasing.txt
_FILLER_WORDS = {"text", "sentence", "sentences", "string", "segment", "translation", "source", "target", "src", "tgt"}


def words_of(label: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z][A-Za-z])", " ", label).casefold())


@functools.cache
def _codes_by_english_name(kind: str) -> dict[str, str]:
    return {" ".join(words_of(name)): code for code, name in getattr(Locale("en"), kind).items()}


class _Tag(NamedTuple):
    """`language` is the shortest code. `variant` may be any other words of the label."""

    language: str
    region: str | None = None
    script: str | None = None
    variant: str | None = None

    @property
    def likely_script(self) -> str | None:
        """A region implies one: zh-TW is written in Hant."""
        likely = get_global("likely_subtags")
        full = self.region and (likely.get(f"{self.language}_{self.region}") or likely.get(self.language))
        return self.script or (parse_locale(full)[2] if full else None)


@functools.lru_cache(maxsize=1024)
def _parse(label: str) -> _Tag:
    words = [word for word in words_of(label) if word not in _FILLER_WORDS] or words_of(label) or [""]
    # Two letters are a code, though a few languages have so short a name.
    languages = _codes_by_english_name("languages") if len(words[0]) > 2 else {}
    if code := languages.get(" ".join(words)):
        words = words_of(code)
    elif "(" in label:  # "German (Austria)"
        region = _codes_by_english_name("territories").get(" ".join(words[1:]))
        words = [languages.get(words[0], words[0]), *([region] if region else words[1:])]
    elif label.rstrip().endswith(".") or any(len(word) > 4 for word in words[1:]):  # "No.", or a phrase
        return _Tag(label.casefold())
    try:
        language, region, script, variant = parse_locale("_".join(words))[:4]
    except ValueError:
        language, region, script, variant = words[0], None, None, " ".join(words[1:]) or None
    shortest = get_global("language_aliases").get(language, language).partition("_")[0]
    return _Tag(shortest, None if region == "XX" else region, script, variant)  # mBART writes en_XX


def base_language(label: str | None) -> str:
    """All of pt-BR, PT_br and por give pt."""
    return _parse(label or "").language


@functools.cache
def locale_of(language: str | None) -> Locale | None:
    """With its region if it has one: Mexico's decimal mark is not Spain's."""
    for name in ((language or "").replace("-", "_"), base_language(language)):
        with contextlib.suppress(ValueError, UnknownLocaleError):
            return Locale.parse(name)
    return None


def is_language(label: str) -> bool:
    return base_language(label) in Locale("en").languages


@functools.lru_cache(maxsize=4096)
def closeness(label: str, language: str, written_in: tuple[str, ...] = ()) -> int:
    """3 for the same spelling, 2 for the same language, 1 if only one names a region or script, else 0."""
    if label.strip().casefold() == language.casefold():
        return 3
    found, wanted = _parse(label), _parse(language)
    if found == wanted:
        return 2
    if found.language == wanted.language or {found.language, wanted.language} == {"no", "nb"}:
        scripts = (found.likely_script, wanted.likely_script) if found.script or wanted.script else (None, None)
        parts = (found.region, wanted.region), scripts, (found.variant, wanted.variant)
        return int(all(one == other for one, other in parts if one and other))
    locales = [Locale(code) for code in map(base_language, written_in) if exists(code)]
    return int(
        any(locale.languages.get(wanted.language, "\0").casefold() == label.strip().casefold() for locale in locales)
    )


def best_matches(labels: Sequence[str], language: str, written_in: tuple[str, ...] = ()) -> list[int]:
    """Indices of the labels that name `language` best. More than one means that it is ambiguous."""
    scores = [closeness(label, language, written_in) if len(label) < 60 else 0 for label in labels]
    best = max(scores, default=0)
    return [index for index, score in enumerate(scores) if score == best > 0]


@functools.cache
def script_of(language: str | None) -> str | None:
    """The code of the script that it is usually written in, such as Latn."""
    tag = _parse(language or "")
    likely = get_global("likely_subtags").get(tag.language)
    return tag.likely_script or (parse_locale(likely)[2] if likely else None)


def spaces_words(language: str | None) -> bool:
    """Chinese and Japanese have no spaces at all, not even between sentences."""
    return script_of(language) not in ("Hans", "Hant", "Jpan")


def is_right_to_left(language: str | None) -> bool:
    locale = locale_of(f"und_{script_of(language)}") if locale_of(language) is None else locale_of(language)
    return locale is not None and locale.text_direction == "rtl"


def standard_code(label: str) -> str:
    """As browsers and other programs name it: en for eng, and pt-BR for pt_br."""
    tag = _parse(label)
    return (
        "-".join(filter(None, (tag.language, tag.script, tag.region)))
        if is_language(label) and not tag.variant
        else label
    )


def conjunction(language: str | None) -> str:
    """Its word for "and", if that stands between spaces."""
    locale = locale_of(language)
    word = locale.list_patterns["standard"].get("2", "").format("", "") if locale else ""
    return word.strip() if re.fullmatch(r" \S+ ", word) else ""


def upper(text: str, language: str | None) -> str:
    return (text.replace("i", "İ") if base_language(language) in _KEEP_THE_DOT else text).upper()


def lower(text: str, language: str | None) -> str:
    return (text.replace("I", "ı") if base_language(language) in _KEEP_THE_DOT else text).replace("İ", "i").lower()


def capitalised(text: str, language: str | None = None) -> str:
    return upper(text[:1], language) + text[1:]


def require_languages(source_lang: str | None, target_lang: str | None) -> tuple[str, str]:
    if not source_lang or not target_lang:
        raise UserError("Name the two languages, as in --source-lang en --target-lang de.")
    return source_lang, target_lang
