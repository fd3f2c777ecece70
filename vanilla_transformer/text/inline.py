"""The unit of translation: text with typed spans in it. A format hands one over, and gets one back."""

import bisect
import enum
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from .tracked_text import TrackedText

MARK = "\ufffc"  # Unicode's object replacement character, which holds a span's place in the text
_DEEPEST_SEARCH = 50  # for a closing span's partner


class Kind(enum.Enum):
    OPAQUE = enum.auto()  # takes the place of a word, as a placeholder or an address does
    TERM = enum.auto()  # words that a glossary translates
    OPEN = enum.auto()  # with the CLOSE of the same label, it encloses words
    CLOSE = enum.auto()
    STANDALONE = enum.auto()  # takes no room, and may stand inside a word, as a comment does
    SYMBOL = enum.auto()  # stands between words, as an emoji does
    SHORTCUT = enum.auto()  # a menu's mark before the letter to press
    LINE_BREAK = enum.auto()  # a sentence may go on after it
    BOUNDARY = enum.auto()  # no sentence goes on across it, and so no word crosses it


WORD_KINDS = (Kind.OPAQUE, Kind.TERM)


@dataclass(frozen=True, eq=False)
class Span:
    """Something in a text that the model must not write. A format keeps its own data in a subclass.

    `sample` is a word like those that an OPAQUE span stands for, such as 25 for a count. Left out, it is a name.
    """

    kind: Kind
    label: str = field(default="", kw_only=True)
    sample: str = field(default="", kw_only=True)

    @property
    def text(self) -> str:
        """What it adds to the unit as a plain string."""
        return ""


Piece = str | Span


@dataclass(frozen=True, eq=False)
class Copied(Span):
    """A stretch of a unit that is copied as a whole. It dissolves again before a format sees the translation."""

    content: tuple[Piece, ...] = ()

    @property
    def text(self) -> str:
        return "".join(piece if isinstance(piece, str) else piece.text for piece in self.content)


@dataclass(frozen=True)
class Unit:
    """`text` has one MARK for each of `spans`. Iterating gives the pieces: strings and spans, in order."""

    text: str = ""
    spans: tuple[Span, ...] = ()

    @classmethod
    def of(cls, pieces: Iterable[Piece]) -> "Unit":
        parts, spans = [], list[Span]()
        for piece in pieces:
            if isinstance(piece, str):
                parts.append(piece)
                spans += [Copied(Kind.SYMBOL, (MARK,)) for _ in range(piece.count(MARK))]  # the user's own
            else:
                parts.append(MARK)
                spans.append(piece)
        return cls("".join(parts), tuple(spans))

    @functools.cached_property
    def positions(self) -> list[int]:
        """Where each span is in `text`."""
        ends = itertools.accumulate(len(part) + 1 for part in self.text.split(MARK)[:-1])
        return [end - 1 for end in ends]

    @functools.cached_property
    def span_at(self) -> dict[int, Span]:
        return dict(zip(self.positions, self.spans, strict=True))

    def kind_at(self, position: int) -> Kind | None:
        return self.span_at[position].kind if position in self.span_at else None

    def __len__(self) -> int:
        return len(self.text)

    def __iter__(self) -> Iterator[Piece]:
        for text, span in itertools.zip_longest(self.text.split(MARK), self.spans):
            yield from filter(None, (text, span))

    def __str__(self) -> str:
        return "".join(piece if isinstance(piece, str) else piece.text for piece in self) if self.spans else self.text

    def between(self, start: int, end: int) -> "Unit":
        if (start, end) == (0, len(self.text)):
            return self
        first, last = bisect.bisect_left(self.positions, start), bisect.bisect_left(self.positions, end)
        return Unit(self.text[start:end], self.spans[first:last])

    def spelt(self, spelling: Callable[[Span], str]) -> TrackedText:
        """Gives the text with each span as `spelling` writes it."""
        edits = ((position, position + 1, spelling(span)) for position, span in self.span_at.items())
        return TrackedText.of(self.text).replace(edits)

    def offsets(self) -> list[int]:
        """For each position in `text`, the one in the unit as a plain string."""
        lengths = (len(self.span_at[at].text) if at in self.span_at else 1 for at in range(len(self)))
        return list(itertools.accumulate(lengths, initial=0))

    def with_copied(self, found: Iterable[tuple[int, int, Copied]]) -> "Unit":
        """Puts each stretch from a start to an end into its span. They come in order, and do not overlap."""
        pieces, position = list[Piece](), 0
        for start, end, span in found:
            pieces += [*self.between(position, start), replace(span, content=tuple(self.between(start, end)))]
            position = end
        return Unit.of([*pieces, *self.between(position, len(self))]) if pieces else self


def dissolved(pieces: Iterable[Piece]) -> list[Piece]:
    """Gives text and the format's own spans alone, with no empty text and none beside another."""

    def flat(pieces: Iterable[Piece]) -> Iterator[Piece]:
        for piece in filter(None, pieces):
            yield from flat(piece.content) if isinstance(piece, Copied) else [piece]

    result: list[Piece] = []
    for is_text, group in itertools.groupby(flat(pieces), lambda piece: isinstance(piece, str)):
        run = list(group)
        result += [text_of(run)] if is_text else run
    return result


def text_of(pieces: Iterable[Piece]) -> str:
    return "".join(piece for piece in pieces if isinstance(piece, str))


def partners(pieces: Sequence[Piece]) -> dict[int, int]:
    """Maps the index of each OPEN span that is closed to that of its CLOSE, inner pairs first. Pairs never cross."""
    pairs: dict[int, int] = {}
    waiting: list[tuple[int, str]] = []
    for index, piece in enumerate(pieces):
        if isinstance(piece, str):
            continue
        if piece.kind is Kind.OPEN:
            waiting.append((index, piece.label))
        elif piece.kind is Kind.CLOSE:
            depths = reversed(range(max(0, len(waiting) - _DEEPEST_SEARCH), len(waiting)))
            depth = next((depth for depth in depths if waiting[depth][1] == piece.label), None)
            if depth is not None:
                pairs[waiting[depth][0]] = index
                del waiting[depth:]
    return pairs
