"""How the memory compares texts: exactly, up to their spelling, and roughly, by their words."""

import unicodedata

import regex

from ..io.languages import LETTER, UNSPACED
from ..spelling.rules import DOUBLE_QUOTES

# Invisible marks, and the spaces that French puts around some punctuation. Joiners are letters in some scripts.
_OPTIONAL = regex.compile(r"[\p{Bidi_Control}\xad\u200b\u2060\ufeff]| (?=[?!:;%»])| (?<=«.)")
_MARKS = regex.compile(rf"[{DOUBLE_QUOTES}‘’‛ʼ‐‑‒–—―−…]")
_PLAIN = {
    **dict.fromkeys(DOUBLE_QUOTES, '"'),
    **dict.fromkeys("‘’‛ʼ", "'"),
    **dict.fromkeys("‐‑‒–—―−", "-"),
    "…": "...",
}
_WORD = regex.compile(rf"{LETTER}+|{UNSPACED}\p{{M}}*")


def plain_spelling(text: str) -> str:
    """Without the differences in spacing, apostrophes, quotation marks, dashes and normal form. Case stays."""
    text = _OPTIONAL.sub("", unicodedata.normalize("NFC", " ".join(text.split())))
    return _MARKS.sub(lambda mark: _PLAIN[mark[0]], text)


def words_of(text: str) -> list[str]:
    """In lower case. In a script without spaces, each letter is one."""
    return _WORD.findall(unicodedata.normalize("NFC", text).lower())
