"""Text with a format's own codes inside it, and the markers that stand for those while it is translated."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import regex

from ..text.prepare.shields import Kind, partners

# In the forms that the text handling takes for each kind. A SYMBOL is a line break, which need not end a sentence.
_MARKERS = {
    Kind.NAME: "{{g{}}}",
    Kind.NUMBER: "{{num{}}}",
    Kind.TAG: "<g{}/>",
    Kind.OPEN: "<g{} >",
    Kind.CLOSE: "</g{}>",
    Kind.SYMBOL: "<br g{}/>",
    Kind.BREAK: "<hr g{}/>",
}
_MARKER = regex.compile("(" + "|".join(regex.escape(m.format(0)).replace("0", r"\d+") for m in _MARKERS.values()) + ")")


class Code(NamedTuple):
    """`content` is the format's own. An OPEN and its CLOSE share a label; a NUMBER's is a value to try it with."""

    kind: Kind
    content: Any
    label: str = ""


Piece = str | Code
Inline = list[Piece]


def joined(pieces: Iterable[Piece]) -> Inline:
    """With no empty text, and none beside another."""
    inline: Inline = []
    for is_text, group in itertools.groupby(filter(None, pieces), lambda piece: isinstance(piece, str)):
        own = list(group)
        inline += [text_of(own)] if is_text else own
    return inline


def text_of(pieces: Iterable[Piece]) -> str:
    return "".join(piece for piece in pieces if isinstance(piece, str))


def source_of(pieces: Iterable[Piece]) -> str:
    """For a format whose codes hold their own spelling."""
    return "".join(piece if isinstance(piece, str) else piece.content for piece in pieces)


def pairs_in(pieces: Sequence[Piece]) -> dict[int, int]:
    return partners([piece if isinstance(piece, Code) else Code(Kind.TAG, piece) for piece in pieces])  # type: ignore[misc]


class Marked:
    """`text` has a marker for each code, and for any of the user's text that looks like one."""

    def __init__(self, inline: Inline) -> None:
        self.pieces: dict[str, Piece] = {}
        pairs, parts = pairs_in(inline), []
        openings = {closing: opening for opening, closing in pairs.items()}
        for index, piece in enumerate(inline):
            if isinstance(piece, Code):
                parts.append(self._add(piece.kind, openings.get(index, index), piece))
            else:
                parts.append(
                    _MARKER.sub(lambda own: self._add(Kind.NAME, len(inline) + len(self.pieces), own[0]), piece)
                )
        self.text, self._pair_count = "".join(parts), len(pairs)

    def _add(self, kind: Kind, number: int, piece: Piece) -> str:
        self.pieces[marker := _MARKERS[kind].format(number)] = piece
        return marker

    def counts(self) -> list[tuple[str, str]]:
        """The marker of each NUMBER that has a value, with that value."""
        codes = ((marker, code) for marker, code in self.pieces.items() if isinstance(code, Code))
        return [(marker, code.label) for marker, code in codes if code.kind is Kind.NUMBER and code.label]

    def restored(self, translation: str) -> Inline | None:
        """None unless each code is there once, and the pairs still nest."""
        parts = _MARKER.split(translation)
        if sorted(part for part in parts if part in self.pieces) != sorted(self.pieces):
            return None
        inline = joined(self.pieces.get(part, part) for part in parts)
        return inline if len(pairs_in(inline)) == self._pair_count else None
