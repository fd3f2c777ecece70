"""Messages that a program formats, as by printf or Java's MessageFormat. A translation must fit the same call."""

from collections.abc import Collection, Iterable

import regex

from ..text.inline import Kind, Piece, text_of
from ..text.notices import Notice
from ..text.rules import A_NUMBER
from .document import Document, Markup, Skeleton, spelling_of
from .icu import read_inline

_MAY_NUMBER = {f"{name}-format" for name in ("c", "objc", "php", "perl", "awk", "java-printf", "javascript", "go")}
_PRINTF_FLAGS = _MAY_NUMBER | {"python-format", "ruby-format", "lua-format"}
_PRINTF = regex.compile(
    r"(?P<escaped>%%)|%(?:\d++\$|\([^()]*+\))?[-+ #0']*+(?:\d++|\*)?(?:\.(?:\d++|\*))?"
    r"(?:hh?|ll?|[Lqjzt])?(?:[a-zA-Z@]|<\w+>)"
)
_JAVA = regex.compile(r"(?P<escaped>'')|'[{}][^']*+'|(?P<braces>\{(?:[^{}]++|(?&braces))*+\})")
COUNT = regex.compile(
    r"%(?:\d\$|\(\w+\))?[' ]?\d*[lzj]{0,2}[diu]|%n|\{(?:n|num\w*|count|0|)(?::[d,n])?\}|%\((?:n|num\w*|count)\)s"
)
_UNNUMBERED = regex.compile(r"%(?!\d++\$|\(|[mn]$)")
_FIXED_ORDER = Notice(
    "fixed-order", "It is left empty: its translation needs the fields in another order. Name them, as in %(count)d."
)


def read_format_string(text: str, flags: Collection[str], count: str, document: Document, line: int) -> Skeleton:
    """`flags` are gettext's. For one form of a plural, `count` is a sample for its number."""
    syntax = _JAVA if "java-format" in flags else _PRINTF if _PRINTF_FLAGS.intersection(flags) else None
    counted = COUNT.search(text) if count else None
    if syntax is None and counted is None:
        message = read_inline([text], document, line)
        return lambda: text_of(message())
    pieces, position = list[Piece](), 0
    fields: Iterable[regex.Match] = syntax.finditer(text) if syntax else [counted]
    for field in fields:
        is_count = counted and field.start() == counted.start()
        sample = count if is_count else A_NUMBER if field[0][-1] in "diufFeEgG" else ""
        piece = field[0][0] if syntax and field["escaped"] else Markup(Kind.OPAQUE, field[0], sample=sample)
        pieces += [text[position : field.start()], piece]
        position = field.end()
    slot = document.add([*pieces, text[position:]], line)

    def write() -> str:
        before, after = (_unnumbered(side) if syntax is _PRINTF else [] for side in (slot.source, slot.translation))
        if before != after and (_MAY_NUMBER.isdisjoint(flags) or any("*" in spelling_of(one) for one in before)):
            document.warn(line, _FIXED_ORDER.about(text))
            return ""
        numbers = {field: number for number, field in enumerate(before, 1)} if before != after else {}
        escaped = {_JAVA: "'", _PRINTF: "%"}.get(syntax, "")

        def spelt(piece: Piece) -> str:
            if isinstance(piece, str):
                return piece.replace(escaped, escaped * 2)
            return f"%{numbers[piece]}${spelling_of(piece)[1:]}" if piece in numbers else spelling_of(piece)

        return "".join(map(spelt, slot.translation))

    return write


def _unnumbered(pieces: list[Piece]) -> list[Piece]:
    return [piece for piece in pieces if isinstance(piece, Markup) and _UNNUMBERED.match(spelling_of(piece))]
