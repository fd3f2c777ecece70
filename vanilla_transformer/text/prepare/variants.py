"""The ways to show one segment to a model.

No rule can tell whether {user} is a word of its sentence, or which stop a line lacks. So a doubtful segment is
translated in several variants, and the one whose translation the model finds likeliest is kept.
"""

import bisect
import itertools
from dataclasses import dataclass, replace

import regex

from ...io.languages import spaces_words
from .glossary import Term
from .segments import Segment
from .shields import WORD_LIKE, Kind, Span
from .spelling import Spelling
from .stand_ins import StandIn, conjunctions, stand_in_choices
from .tracked_text import TrackedText

_WORD, _GAP = "\ufffc", "\0"  # the user's own copies of these are spans
_GAPS = regex.compile(r"[\s\0]*\0[\s\0]*|\s{2,}")
_SLOT = regex.compile(_WORD)
_LACKS_STOP = regex.compile(r"[\p{L}\p{M}\p{N}\ufffc]$")
_TWO_CAPITALS, _NOT_CAPITAL = regex.compile(r"\p{Lu}{2}"), regex.compile(r"(?!ß)[\p{Ll}\p{Lo}]")


@dataclass(frozen=True)
class Variant:
    """The spans that have no stand-in are left out of `source`."""

    source: TrackedText
    stand_ins: tuple[StandIn, ...] = ()
    in_capitals: bool = False
    has_added_stop: bool = False
    is_mixed: bool = False  # some spans that could have a stand-in have one, and others not

    def survives_in(self, translation: str) -> bool:
        return all(stand_in.found_in(translation) for stand_in in self.stand_ins if stand_in.forms)

    def open_terms(self, segment: Segment) -> list[Term]:
        """Those that the model itself must write."""
        settled = {one.span[:2] for one in self.stand_ins if one.span.kind is Kind.TERM}
        return [term for term in segment.terms if term[:2] not in settled]

    def with_terms_copied(self, segment: Segment) -> "Variant":
        """With each glossary term already translated, which shows a model that can copy where it goes."""
        text, origins = self.source
        body = len(text.rstrip(" .?。")) if self.has_added_stop else len(text)  # it has the last letter's origin
        edits = [
            (bisect.bisect_left(origins, start), bisect.bisect_left(origins, end, hi=body), targets[0])
            for start, end, targets in segment.terms
        ]
        return replace(self, source=self.source.replace(edits))


def variants_of(segment: Segment, spelling: Spelling, language: str, target_lang: str | None) -> list[Variant]:
    """At least one variant has no stand-in, and so cannot fail."""
    source = TrackedText.of(segment.text).replace(
        (span.start, span.end, _blank(span, segment)) for span in segment.spans
    )
    source = spelling.visible(source)
    in_capitals = not _NOT_CAPITAL.search(source.text) and bool(_TWO_CAPITALS.search(source.text))
    cased = spelling.recased(source) if in_capitals else [spelling.without_emphasis(source)]
    slots, ands = sum(span.kind in WORD_LIKE for span in segment.spans), conjunctions(segment, language, target_lang)
    readable = map(spelling.with_known_letters, cased)
    variants, choices = {}, stand_in_choices(segment, language, target_lang)
    for text, names, links in itertools.product(readable, choices, dict.fromkeys([ands, ()])):
        stand_ins, is_mixed = names + links, 0 < len(names) < slots or links != ands
        filled = spelling.normalised(_filled(text, {one.span.start: one.word for one in stand_ins}))
        for stop in _stops(filled.text, language):
            ended = filled.replace([(len(filled.text), len(filled.text), stop)]) if stop else filled
            variants[ended.text] = Variant(ended, stand_ins, in_capitals, bool(stop), is_mixed)
    return list(variants.values())


def _blank(span: Span, segment: Segment) -> str:
    if span.kind in (*WORD_LIKE, Kind.AND):
        return _WORD
    neighbours = segment.text[span.start - 1 : span.start], segment.text[span.end : span.end + 1]
    return " " if span.kind is Kind.SYMBOL and all(map(str.isalnum, neighbours)) else _GAP


def _filled(source: TrackedText, words: dict[int, str]) -> TrackedText:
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
    return "", "." if spaces_words(language) else "。"  # a question mark would make a question of any label
