"""JSON string catalogues. Each string is replaced where it stands, so keys, order, numbers and layout stay."""

import json

import regex

from .document import MAX_DEPTH, TOO_DEEP, Document, Skeleton, Text, written
from .icu import read_message

_TOKEN = regex.compile(r'(?P<string>"(?:[^"\\]++|\\.)*+")(?P<colon>\s*+:)?|[\[\]{}\n]')

# Programs read a single word in small letters under these keys.
_SETTING = regex.compile(r"(?i)[$@].*|(?:.*[_.-])?(?:id|key|slug|icon|class|classname|variant|encoding|charset)")
_LANGUAGE_KEYS, _DIRECTIONS = ("lang", "language", "locale", "@@locale"), ("ltr", "rtl")
_CODE = regex.compile(r"[a-z]{2,3}(?:[-_][A-Za-z]{2,4}){0,2}")


def read_json(text: str, document: Document) -> Skeleton:
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        advice = "; for JSON Lines, use --format lines" if error.msg == "Extra data" else ""
        raise document.fault(error.lineno, f"cannot read this as JSON ({error.msg}){advice}") from None
    parts, position, line, depth, key = list[Text](), 0, 1, 0, ""
    is_escaped = text.isascii() and "\\u" in text
    for token in _TOKEN.finditer(text):
        line, depth = line + token[0].count("\n"), depth + (token[0] in "[{") - (token[0] in "]}")
        if depth > MAX_DEPTH:
            raise document.fault(line, TOO_DEEP)
        if token["colon"]:
            key = json.loads(token["string"])
        elif token["string"]:
            parts += [text[position : token.start()], _string(key, token[0], is_escaped, document, line)]
            position = token.end()
    return lambda: written(*parts, text[position:])


def _setting(key: str, value: str, document: Document) -> str | None:
    """Gives the new value of a string that is not language, and None for any other."""
    if value.lower() in _DIRECTIONS:
        return document.new_direction or value
    if key.lower() in _LANGUAGE_KEYS and _CODE.fullmatch(value):
        return document.target_lang if document.target_lang and document.is_source(value) else value
    is_word = value.isascii() and value.islower() and " " not in value
    is_kept = value in ("true", "false", "null") or (is_word and _SETTING.fullmatch(key))
    return value if is_kept else None


def _string(key: str, literal: str, is_escaped: bool, document: Document, line: int) -> Skeleton:
    source = json.loads(literal)
    message = _setting(key, source, document) or read_message(source, document, line)

    def write() -> str:
        new = written(message)
        spelt = json.dumps(new, ensure_ascii=is_escaped).encode(errors="backslashreplace").decode()  # surrogates
        return literal if new == source else spelt

    return write
