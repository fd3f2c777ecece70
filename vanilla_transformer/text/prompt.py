"""What the model reads for a sentence: its words in a spelling that it knows, and stand-ins for placeholders."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import regex

from ..io.languages import conjunction
from .glossary import Term
from .inline import MARK, Kind, Piece, Span
from .rules import A_PLACE, AND
from .segment import Sentence
from .spelling import Spelling
from .tracked_text import TrackedText

# Words that most models carry over as they are. Small numbers would be spelt out.
_NAMES = ("Tom", "John", "Alice", "Jack", "Paul", "Bob", "Anna", "Sam", "David", "Laura", "Max", "Peter")
_PLACES = (A_PLACE, "Paris", "Tokyo", "Chicago", "Berlin", "Madrid", "Toronto", "Oslo")
_NUMBERS = tuple(f"{tens}{ones}" for ones in (5, 7, 8, 6, 4, 9) for tens in (2, 4, 3, 6, 7, 5, 8, 9))
_GAP = "\0"  # where a span was taken out; the user's own is a span
_GAPS, _SLOT = regex.compile(r"[\s\0]*\0[\s\0]*|\s{2,}"), regex.compile(MARK)
_TWO_CAPITALS, _NOT_CAPITAL = regex.compile(r"\p{Lu}{2}"), regex.compile(r"(?!ß)[\p{Ll}\p{Lo}]")


class StandIn(NamedTuple):
    """The model reads `word` in place of the sentence's text from `start` to `end`.

    Where the word comes back, `original` takes its place. Without an original, the word is only an easier spelling.
    """

    start: int
    end: int
    word: str
    original: Piece | None


@dataclass(frozen=True, eq=False)
class Prompt:
    sentence: Sentence
    source: TrackedText  # its origins are positions in the sentence's unit
    stand_ins: tuple[StandIn, ...] = ()
    in_capitals: bool = False  # the sentence is, and the model reads it recased

    @property
    def text(self) -> str:
        return self.sentence.prefix + self.source.text


def free_words(sentence: Sentence, taken: Sequence[str], words: Sequence[str] = _NUMBERS) -> Iterator[str]:
    """Those that could not be mistaken for a word of the sentence."""
    terms = (span for span in sentence.unit.spans if isinstance(span, Term))
    texts = [sentence.unit.text, *taken, *(text for term in terms for text in (term.text, *term.targets))]
    used = " ".join(texts).casefold()
    return (word for word in words if word.casefold() not in used)


def first_stand_ins(sentence: Sentence, spelling: Spelling) -> list[StandIn]:
    stand_ins: list[StandIn] = []
    for position, span in sentence.unit.span_at.items():
        if span.sample == AND:
            word = conjunction(spelling.language)
        elif span.kind is Kind.OPAQUE or (span.kind is Kind.TERM and not spelling.can_read(span.text)):
            likeliest = [span.sample] if span.sample.isdecimal() else _PLACES if span.sample == A_PLACE else _NAMES
            taken = [one.word for one in stand_ins if one.word]
            word = next(free_words(sentence, taken, [*likeliest, *_NUMBERS]), "") if len(taken) < len(_NUMBERS) else ""
        else:
            continue
        original = span.targets[0] if isinstance(span, Term) else span
        stand_ins.append(StandIn(position, position + 1, word, original))
    end = len(sentence.unit)
    return [*stand_ins, StandIn(end, end, ".", None)] if sentence.needs_stop else stand_ins


def prompt_for(sentence: Sentence, spelling: Spelling, stand_ins: Sequence[StandIn]) -> Prompt:
    """`stand_ins` are in the order of the sentence."""
    unit, replaced = sentence.unit, {one.start for one in stand_ins}
    edits = [(one.start, one.end, MARK if one.word else _GAP) for one in stand_ins]
    for position, span in unit.span_at.items():
        if position not in replaced:
            edits.append((position, position + 1, _seen(span, unit.text[position - 1 : position + 2])))
    source = spelling.visible(TrackedText.of(unit.text).replace(sorted(edits)))

    in_capitals = not _NOT_CAPITAL.search(source.text) and bool(_TWO_CAPITALS.search(source.text))
    source = spelling.with_known_letters(spelling.recased(source) if in_capitals else spelling.without_emphasis(source))
    if edits:
        words = (one.word for one in stand_ins if one.word)
        source = source.sub(_SLOT, lambda _: next(words)).sub(_GAPS, _closed)
    return Prompt(sentence, spelling.normalised(source), tuple(stand_ins), in_capitals)


def _seen(span: Span, in_place: str) -> str:
    """What the model sees of a span that has no stand-in."""
    if span.kind is Kind.TERM:
        return span.text
    parts_words = span.kind is Kind.SYMBOL and in_place[:1].isalnum() and in_place[2:].isalnum()
    return " " if parts_words else _GAP


def _closed(gap: regex.Match) -> str:
    following = gap.string[gap.end() : gap.end() + 1]
    if gap.start() == 0 or not following or (gap[0].endswith(_GAP) and following in ".,;:!?)"):
        return ""
    return gap[0].replace(_GAP, "")[-1:]
