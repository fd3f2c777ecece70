"""The ways to show one segment to a model.

No rule can tell whether {user} is a word of its sentence, or which stop a line lacks. So a doubtful segment is
translated in several readings, and the one whose translation the model finds likeliest is kept.
"""

import bisect
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import regex

from .glossary import whole_word
from .languages import spaces_words, without_region
from .segments import Segment
from .shields import WORD_LIKE, Kind, Span
from .spelling import Spelling, without_entities
from .traced import Traced

# Words that most models carry over as they are. Small numbers would be spelt out.
_STAND_INS = {
    Kind.NAME: ("Tom", "John", "Paul", "Bob", "Alice", "Ken", "Anna", "Sam", "David", "Laura", "Max", "Peter"),
    Kind.NUMBER: ("25", "45", "35", "27", "48", "63", "72", "56", "84", "39", "91", "67"),
    Kind.PLACE: ("Boston", "Paris", "Tokyo", "Chicago", "Berlin", "Madrid", "Toronto", "Oslo"),
}
_MOST_TRIED_SINGLY = 3
_WORD, _GAP = "\ufffc", "\0"  # the user's own copies of these are spans
_GAPS = regex.compile(r"[\s\0]*\0[\s\0]*|\s{2,}")
_SLOT = regex.compile(_WORD)
_LACKS_STOP = regex.compile(r"[\p{L}\p{M}\p{N}\ufffc]$")
_TWO_CAPITALS, _NOT_CAPITAL = regex.compile(r"\p{Lu}{2}"), regex.compile(r"(?!ß)[\p{Ll}\p{Lo}]")


@dataclass(frozen=True)
class Reading:
    """`stand_ins` gives the word that `source` has for a span; all other spans are left out of it."""

    source: Traced
    stand_ins: tuple[tuple[Span, str], ...] = ()
    in_capitals: bool = False
    has_added_stop: bool = False

    def survives_in(self, translation: str) -> bool:
        return all(len(whole_word(word).findall(translation)) == 1 for _, word in self.stand_ins)

    def with_terms_copied(self, segment: Segment) -> "Reading":
        """With each glossary term already translated, which shows a model that can copy where it goes."""
        text, origins = self.source
        body = len(text.rstrip(" .?。")) if self.has_added_stop else len(text)  # it has the last letter's origin
        edits = [
            (bisect.bisect_left(origins, start), bisect.bisect_left(origins, end, hi=body), targets[0])
            for start, end, targets in segment.terms
        ]
        return replace(self, source=self.source.replace(edits))


def readings_of(segment: Segment, spelling: Spelling, language: str) -> list[Reading]:
    """At least one reading has no stand-in, and so cannot fail."""
    source = Traced.of(segment.text).replace((span.start, span.end, _blank(span, segment)) for span in segment.spans)
    source = without_entities(source)
    slots = [span for span in segment.spans if span.kind in WORD_LIKE]
    in_capitals = not _NOT_CAPITAL.search(source.text) and bool(_TWO_CAPITALS.search(source.text))
    cased = spelling.recased(source) if in_capitals else [spelling.without_emphasis(source)]
    readings = {}
    for text, stand_ins in itertools.product(map(spelling.readable, cased), _stand_in_choices(slots, segment)):
        filled = _filled(text, {span.start: word for span, word in stand_ins})
        for stop in _stops(filled.text, language):
            ended = filled.replace([(len(filled.text), len(filled.text), stop)]) if stop else filled
            readings[ended.text] = Reading(ended, stand_ins, in_capitals, bool(stop))
    return list(readings.values())


def _blank(span: Span, segment: Segment) -> str:
    if span.kind in WORD_LIKE:
        return _WORD
    neighbours = segment.text[span.start - 1 : span.start], segment.text[span.end : span.end + 1]
    return " " if span.kind is Kind.SYMBOL and all(map(str.isalnum, neighbours)) else _GAP


def _stand_in_choices(slots: list[Span], segment: Segment) -> Iterator[tuple[tuple[Span, str], ...]]:
    yield ()
    if not slots:
        return
    taken = segment.text.casefold() + " ".join(target for term in segment.terms for target in term.targets).casefold()

    def assigned(kinds: list[Kind]) -> tuple[tuple[Span, str], ...]:
        free = {kind: (word for word in words if word.casefold() not in taken) for kind, words in _STAND_INS.items()}
        return tuple((span, word) for span, kind in zip(slots, kinds, strict=True) if (word := next(free[kind], "")))

    likeliest = assigned([span.kind for span in slots])
    sizes = range(1, len(slots)) if len(slots) <= _MOST_TRIED_SINGLY else ()
    yield from (some for size in sizes for some in itertools.combinations(likeliest, size))
    yield likeliest
    yield assigned([Kind.NUMBER if span.kind is Kind.NAME else Kind.NAME for span in slots])


def _filled(source: Traced, words: dict[int, str]) -> Traced:
    """With `words` in the slots that start at their keys, and no trace of the other spans."""
    source = source.sub(_SLOT, lambda match: words.get(source.origins[match.start()], _GAP))

    def closed(gap: regex.Match) -> str:
        following = source.text[gap.end() : gap.end() + 1]
        if gap.start() == 0 or not following or (gap[0].endswith(_GAP) and following in ".,;:!?)"):
            return ""
        return gap[0].replace(_GAP, "")[-1:]

    return source.sub(_GAPS, closed)


def _stops(text: str, language: str) -> tuple[str, ...]:
    if not _LACKS_STOP.search(text):
        return ("",)
    if not spaces_words(language):
        return "", "。"
    return "", ".", " ?" if without_region(language) == "fr" else "?"
