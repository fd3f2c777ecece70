"""Joins wrapped lines, and wraps their translation."""

import textwrap

import regex

from ..io.languages import UNSPACED
from ..text.inline import dissolved
from .document import Inline

_WIDE = rf"(?:{UNSPACED}|[\u3000-\u303f\uff00-\uffef])"
_LINE_END = regex.compile(rf"(?<={_WIDE})(?P<unspaced>\n[ \t]*+)(?={_WIDE})|(?<![ \t])[ \t]*+\n[ \t\n]*+")


def unwrapped(text: str) -> str:
    return _LINE_END.sub(lambda found: "" if found["unspaced"] else " ", text)


def flowed(inline: Inline) -> tuple[str, Inline, str]:
    """For markup in which a line end is a space: the spacing before it, the rest on one line, and the spacing after."""
    pieces, edges = dissolved(inline), ["", ""]
    for side, strip in ((0, str.lstrip), (-1, str.rstrip)):
        if pieces and isinstance(text := pieces[side], str):
            pieces[side] = bare = strip(text, " \t\n")
            edges[side] = text[len(bare) :] if side else text[: len(text) - len(bare)]
    return edges[0], dissolved(unwrapped(one) if isinstance(one, str) else one for one in pieces), edges[1]


def wrapped(text: str, width: int) -> list[str]:
    options = dict.fromkeys(("expand_tabs", "replace_whitespace", "break_long_words", "break_on_hyphens"), False)
    return textwrap.wrap(text, width, **options) or [text]  # type: ignore[arg-type]
