"""Cuts a unit into the sentences that the model translates, and all that is kept between them."""

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import regex

from ..io.languages import base_language
from ..memory.match import Match
from ..model.sentences import split_long
from .frames import (
    BULLET_FRAME,
    ENDING_FRAME,
    OPEN_END,
    QUOTE,
    QUOTE_FRAME,
    expects_stop,
    inside_quotes,
    lacks_stop,
)
from .inline import MARK, WORD_KINDS, Kind, Span, Unit, partners
from .notices import Notice
from .recognise import INVISIBLE
from .sentences import split_sentences

_LETTER = regex.compile(r"\p{L}")
# How spans look to the splitter of sentences.
_SHORTHAND = {Kind.OPAQUE: "Xxxxx", Kind.BOUNDARY: "\n", Kind.SHORTCUT: ""}


@dataclass(frozen=True, eq=False)
class Sentence:
    unit: Unit
    prefix: str = ""  # for the model alone: the tag of a target language
    notices: tuple[Notice, ...] = ()
    follows_another: bool = False
    needs_stop: bool = False  # it lacks one, and the model expects one
    unframed: tuple["Part", ...] = ()  # if it is in a frame: the same, with the frame kept from the model

    @property
    def lacks_stop(self) -> bool:
        words = self.unit.spelt(lambda span: "x" if span.kind in WORD_KINDS else "")
        return lacks_stop(words.text.rstrip())


class Kept(NamedTuple):
    """A stretch that the model does not see, and what the translation has in its place."""

    source: Unit
    target: Unit
    frame: str = ""  # if it is one, its name
    opens: bool = False  # the frame is before its sentence
    match: Match | None = None  # if a translation memory gave the target


Part = Sentence | Kept


class Passage(NamedTuple):
    """A unit that is ready to be translated. The notices are about all of it."""

    parts: Sequence[Part]
    notices: Sequence[Notice] = ()

    @property
    def sentences(self) -> list[Sentence]:
        return [part for part in self.parts if isinstance(part, Sentence)]


def _kept(unit: Unit, start: int, end: int) -> Iterator[Kept]:
    if start < end:
        source = unit.between(start, end)
        is_bullet = len(source) == len(source.spans) == 1 and source.spans[0].label == BULLET_FRAME
        yield Kept(source, source, BULLET_FRAME * is_bullet, opens=True)


def _outline(span: Span) -> str:
    return span.text if span.kind is Kind.TERM else _SHORTHAND.get(span.kind, " ")


def _has_language(unit: Unit) -> bool:
    return bool(_LETTER.search(unit.text)) or any(span.kind is Kind.TERM for span in unit.spans)


def _cut(unit: Unit, split: Callable[[str], Sequence[str]]) -> list[Unit]:
    """Cuts where `split` cuts the unit's outline, but never between a tag and its words."""
    outline = unit.spelt(_outline)
    cuts = [0]
    for length in itertools.accumulate(map(len, split(outline.text)[:-1])):
        cut = outline.origins[length]
        while unit.kind_at(cut) is Kind.CLOSE:
            cut += 1
        while cut > cuts[-1] and unit.kind_at(cut - 1) is Kind.OPEN:
            cut -= 1
        if cuts[-1] < cut < len(unit):
            cuts.append(cut)
    return [unit.between(start, end) for start, end in itertools.pairwise([*cuts, len(unit)])]


def _body(unit: Unit) -> tuple[int, int]:
    """Where it starts and ends without the spaces and markup at its edges, but with any tag whose partner is inside."""

    def is_blank(position: int) -> bool:
        character = unit.text[position]
        if character == MARK:
            return unit.kind_at(position) not in (*WORD_KINDS, Kind.SHORTCUT)
        return character.isspace() or bool(INVISIBLE.match(character))

    start = next(itertools.filterfalse(is_blank, range(len(unit))))
    end = next(itertools.filterfalse(is_blank, reversed(range(len(unit))))) + 1
    for pair in partners(unit.spans).items():
        opening, closing = (unit.positions[index] for index in pair)
        if (start <= opening < end) != (start <= closing < end):
            start, end = min(start, opening), max(end, closing + 1)
    return start, end


@dataclass(frozen=True)
class Segmenter:
    source_lang: str | None
    target_lang: str | None
    quotes: tuple[str, str]  # the target language's
    limit: int  # the most tokens that a sentence may have
    count_tokens: Callable[[str], int]
    known_frames: Collection[str] = ()  # those that the model has learnt

    def parts(self, unit: Unit, prefix: str) -> list[Part]:
        """The sources of the parts join to give `unit`."""
        parts, count = list[Part](), 0
        for part in self._sentences(unit, prefix, may_unquote=True):
            parts.append(replace(part, follows_another=True) if count and isinstance(part, Sentence) else part)
            count += isinstance(part, Sentence)
            while self.known_frames and len(parts) > 1 and (framed := self._framed(*parts[-2:])):
                parts[-2:] = [framed]
        return parts

    def _framed(self, first: Part, second: Part) -> Sentence | None:
        """Joins a sentence and its frame, if the model has learnt that."""
        frame, sentence = (first, second) if isinstance(first, Kept) else (second, first)
        if not (isinstance(frame, Kept) and isinstance(sentence, Sentence) and frame.frame in self.known_frames):
            return None
        marks, bare = str(frame.source), sentence.unframed or (sentence,)
        if frame.opens != (frame is first) or (frame.opens and marks[0].isspace()):
            return None
        if frame.opens:
            return replace(sentence, unit=Unit.of([marks, *sentence.unit]), unframed=(frame, *bare))
        return replace(sentence, unit=Unit.of([*sentence.unit, marks]), needs_stop=False, unframed=(*bare, frame))

    def _sentences(self, unit: Unit, prefix: str, may_unquote: bool) -> Iterator[Part]:
        for sentence in _cut(unit, lambda text: split_sentences(text, self.source_lang)):
            yield from self._trimmed(sentence, prefix, may_unquote)

    def _trimmed(self, unit: Unit, prefix: str, may_unquote: bool, *notices: Notice) -> Iterator[Part]:
        if not _has_language(unit):
            yield from _kept(unit, 0, len(unit))
            return
        start, end = _body(unit)
        yield from _kept(unit, 0, start)
        yield from self._sentence(unit.between(start, end), prefix, may_unquote, notices)
        yield from _kept(unit, end, len(unit))

    def _sentence(self, unit: Unit, prefix: str, may_unquote: bool, notices: tuple[Notice, ...]) -> Iterator[Part]:
        start, end = inside_quotes(unit.text) if may_unquote else (0, len(unit))
        if (start, end) != (0, len(unit)):
            yield from self._quote(unit.text[:start], opens=True)
            yield from self._sentences(unit.between(start, end), prefix, may_unquote=False)  # it may hold several
            yield from self._quote(unit.text[end:], opens=False)
            return
        ending = OPEN_END.match(unit.text)
        if ending:
            is_spaced = ending[0].endswith(":") and base_language(self.target_lang) == "fr"
            yield from self._trimmed(unit.between(0, ending.start()), prefix, False, *notices)
            yield Kept(Unit(ending[0]), Unit("\xa0" * is_spaced + ending[0].lstrip()), ENDING_FRAME)
            return
        pieces = [unit] if notices else _cut(unit, lambda text: split_long(text, self._fits))
        if len(pieces) == 1:
            sentence = Sentence(unit, prefix, notices)
            needs_stop = sentence.lacks_stop and expects_stop(self.known_frames, unit.text)
            yield replace(sentence, needs_stop=True) if needs_stop else sentence
            return
        notice = Notice("in-pieces", f"A sentence of over {self.limit} tokens was translated in {len(pieces)} pieces.")
        for piece in pieces:
            yield from self._trimmed(piece, prefix, False, notice.about(unit))

    def _quote(self, marks: str, opens: bool) -> Iterator[Kept]:
        """Marks that only some languages write become the target's."""
        if marks:
            is_local = QUOTE.search(marks) and marks.strip() not in '"“”'
            yield Kept(Unit(marks), Unit(self.quotes[not opens] if is_local else marks), QUOTE_FRAME, opens)

    def _fits(self, text: str) -> bool:
        if len(text.encode(errors="replace")) + 2 <= self.limit:  # a token has at least one byte; two are added
            return True
        text = " ".join(text.split())
        return self.count_tokens(text.lower() if text.isupper() else text) <= self.limit
