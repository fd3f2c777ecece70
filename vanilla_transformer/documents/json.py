"""JSON string catalogues. Each string is replaced where it stands, so keys, order, numbers and layout stay."""

import json

import regex

from .document import MAX_DEPTH, TOO_DEEP, Document, Skeleton, Text, written
from .icu import read_message

_TOKEN = regex.compile(r'(?P<string>"(?:[^"\\]++|\\.)*+")(?P<colon>\s*+:)?|[\[\]{}\n]')


def read_json(text: str, document: Document) -> Skeleton:
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        advice = "; for JSON Lines, use --format lines" if error.msg == "Extra data" else ""
        raise document.fault(error.lineno, f"cannot read this as JSON ({error.msg}){advice}") from None
    parts, position, line, depth = list[Text](), 0, 1, 0
    is_escaped = text.isascii() and "\\u" in text
    for token in _TOKEN.finditer(text):
        line, depth = line + token[0].count("\n"), depth + (token[0] in "[{") - (token[0] in "]}")
        if depth > MAX_DEPTH:
            raise document.fault(line, TOO_DEEP)
        if token["string"] and not token["colon"]:
            parts += [text[position : token.start()], _string(token[0], is_escaped, document, line)]
            position = token.end()
    return lambda: written(*parts, text[position:])


def _string(literal: str, is_escaped: bool, document: Document, line: int) -> Skeleton:
    source = json.loads(literal)
    message = read_message(source, document, line)

    def write() -> str:
        new = message()
        spelt = json.dumps(new, ensure_ascii=is_escaped).encode(errors="backslashreplace").decode()  # surrogates
        return literal if new == source else spelt

    return write
