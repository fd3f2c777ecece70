"""JSON string catalogues. Each string is replaced where it stands, so keys, order, numbers and layout stay."""

import json

import regex

from .document import MAX_DEPTH, TOO_DEEP, Document
from .icu import translate_message

_TOKEN = regex.compile(r'(?P<string>"(?:[^"\\]++|\\.)*+")(?P<colon>\s*+:)?|[\[\]{}\n]')


def translate_json(text: str, document: Document) -> str:
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        advice = "; for JSON Lines, use --format lines" if error.msg == "Extra data" else ""
        raise document.fault(error.lineno, f"cannot read this as JSON ({error.msg}){advice}") from None
    line, depth, is_escaped = 1, 0, text.isascii() and "\\u" in text

    def translated(token: regex.Match) -> str:
        nonlocal line, depth
        line, depth = line + token[0].count("\n"), depth + (token[0] in "[{") - (token[0] in "]}")
        if depth > MAX_DEPTH:
            raise document.fault(line, TOO_DEEP)
        if not token["string"] or token["colon"]:
            return token[0]
        new = translate_message(source := json.loads(token[0]), document, line)
        written = json.dumps(new, ensure_ascii=is_escaped).encode(errors="backslashreplace").decode()  # surrogates
        return token[0] if new == source else written

    return _TOKEN.sub(translated, text)
