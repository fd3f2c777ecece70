"""The one interface of the formats.

A format's `read_NAME` goes through a file once. It adds each stretch of text to the `Document`, which gives a `Slot`
for the translation, and it returns the file's skeleton: a function that writes the file once the slots are filled.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

import regex

from ..errors import UserError
from ..io.languages import base_language, closeness, is_right_to_left
from ..text.inline import Piece, Span, Unit, dissolved, text_of
from ..text.notices import Notice
from ..text.results import Outcome

MAX_DEPTH = 256
TOO_DEEP = f"it is nested more deeply than the limit of {MAX_DEPTH} levels"
_LETTER = regex.compile(r"\p{L}")
_NOT_TEXT = regex.compile(r"[\0-\x08\x0b-\x1f\p{Cs}\ufffe\uffff]")
_COUNTS = (1, *range(21, 200), *range(2, 21), 0)  # a model would spell out the small ones

Languages = tuple[str | None, str | None]
Place = int | str | None  # a line, or words such as "paragraph 3"
Inline = list[Piece]
Skeleton = Callable[[], str]
Text = str | Skeleton  # as it stands, or as it is once the slots are filled


def written(*texts: Text) -> str:
    return "".join(text if isinstance(text, str) else text() for text in texts)


@dataclass(frozen=True, eq=False)
class Markup(Span):
    """A span of a format that is text itself. It may hold a slot, as a tag does that has a title."""

    spelling: Text = ""


def spelling_of(piece: Piece) -> str:
    if isinstance(piece, str):
        return piece
    assert isinstance(piece, Markup)
    return written(piece.spelling)


@dataclass
class Slot:
    """The translation has each span of the source once, and its pairs are nested as there."""

    source: Inline
    translation: Inline
    line: Place

    @property
    def is_changed(self) -> bool:
        return self.translation != self.source

    def text(self) -> str:
        return text_of(self.translation)


def fault(name: object, line: int | None, cause: str) -> UserError:
    return UserError(f"{name}:{line}: {cause}." if line else f"{name}: {cause}.")


def count_that(fits: Callable[[int], bool]) -> str:
    """A sample for the count of one plural form."""
    return str(next(filter(fits, _COUNTS), _COUNTS[1]))


class Document:
    """`units` are what is to be translated. The languages may be None, for a model that does not know its own.

    `linked` are the anchors that other files link to, and `anchors` those that this file must keep for any link.
    """

    def __init__(
        self,
        name: str,
        read: Callable[["Document"], Callable[[], bytes]],
        languages: Languages,
        linked: Collection[str] = (),
    ) -> None:
        self.name, (self.source_lang, self.target_lang), self.linked = name, languages, linked
        self.anchors: list[str] = []
        self.warnings: list[str] = []
        self._slots: list[Slot] = []
        try:
            self._skeleton = read(self)
        except RecursionError:
            raise self.fault(None, TOO_DEEP) from None
        self.units: Sequence[Unit] = [Unit.of(slot.source) for slot in self._slots]

    def add(self, pieces: Iterable[Piece], line: Place) -> Slot:
        source = dissolved(pieces)
        slot = Slot(source, source, line)
        if _LETTER.search(text_of(source)):
            self._slots.append(slot)
        return slot

    def written(self, outcomes: Iterable[Outcome]) -> bytes:
        """Gives the new file, from what became of `units`."""
        for slot, (renderings, notices, _) in zip(self._slots, outcomes, strict=True):
            slot.translation = dissolved(_without_new_controls(one, slot) for one in dissolved(renderings[0].unit))
            for notice in notices:
                self.warn(slot.line, notice)
        return self._skeleton()

    def fault(self, line: int | None, cause: str) -> UserError:
        return fault(self.name, line, cause)

    def warn(self, line: Place, notice: Notice) -> None:
        self.warnings.append(f"{self.name}:{line}: {notice}" if line else f"{self.name}: {notice}")

    @property
    def new_direction(self) -> str | None:
        """The target's writing direction, as ltr or rtl, if it is not the source's."""
        if not self.target_lang or is_right_to_left(self.target_lang) == is_right_to_left(self.source_lang):
            return None
        return "rtl" if is_right_to_left(self.target_lang) else "ltr"

    def is_source(self, language: str) -> bool:
        """Whether text that is marked with this language is to be translated. Its region does not count."""
        return self.source_lang is None or bool(closeness(base_language(language), base_language(self.source_lang)))

    def is_target(self, language: str) -> bool:
        return self.target_lang is None or bool(closeness(language, self.target_lang))


def _without_new_controls(piece: Piece, slot: Slot) -> Piece:
    """XML cannot hold them."""
    if not isinstance(piece, str) or not _NOT_TEXT.search(piece):
        return piece
    own = set(text_of(slot.source))
    return _NOT_TEXT.sub(lambda found: found[0] if found[0] in own else "", piece)
