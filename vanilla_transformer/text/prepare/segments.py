"""Cuts a text into the segments that a model translates, and all that stays as it is between them."""

import bisect
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import regex

from ...io.languages import LETTER, base_language
from ...model.sentences import split_long
from .glossary import Glossary, Term
from .sentences import split_sentences
from .shields import INVISIBLE, WORD_LIKE, Kind, Span, end_of, find_spans, masked, partners
from .spelling import Spelling
from .tracked_text import TrackedText

_WRAPPERS = {'"': '"', "“": "”", "„": "“", "«": "»", "(": ")", "[": "]", "「": "」", "‘": "’", "'": "'"}
_WRITES_GUILLEMETS = {"fr", "es", "it", "pt", "ca", "ru", "uk", "be", "el", "no", "nb", "ar", "fa", "hy", "sq"}
_HAS_LETTER, _HAS_TEXT = regex.compile(r"\p{L}"), regex.compile(r"[\p{L}\p{N}]")
_DEEPEST_NESTING = 30
_IN_WORD = regex.compile(LETTER)
_NEW_SENTENCE = regex.compile(r" {1,300}+(\p{Lu}\p{Ll}*+)[ '’,-]{1,300}+\p{Ll}")
_GOES_ON, _AT_START = regex.compile(r" {0,300}+[\p{Ll}.,;:!?]"), regex.compile(r"(?<=(?:^|[\n.!?]) {0,300})")
_LINE_BREAK_TAG = regex.compile(r"(?i)<br\b[^<>]*>")
_ANY_SPACE = regex.compile(r"(?! )\p{Zs}")
_LOOSE_MARKS = regex.compile(rf"(?<![\p{{L}}\p{{M}}\p{{N}}\p{{Cf}}])(?:{INVISIBLE.pattern})++")
_OPEN_END = regex.compile(r"(?<=[^\s.:…]) ?(?::|\.\.\.|…)$")
_FILLER = regex.compile(r"(?<=X)x++|(?<= ) ++")


@dataclass(frozen=True)
class Segment:
    """One sentence. Spans and terms count from its start; OPEN and CLOSE spans come only in pairs."""

    text: str
    spans: tuple[Span, ...] = ()
    terms: tuple[Term, ...] = ()
    prefix: str = ""  # for the model alone


@dataclass
class Plan:
    """The pieces of a text in order, each with the position where it starts."""

    pieces: list[tuple[int, str | Segment]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def segments(self) -> list[Segment]:
        return [piece for _, piece in self.pieces if isinstance(piece, Segment)]


@dataclass(frozen=True)
class Segmenter:
    """`limit` is the most tokens that a segment may have."""

    spelling: Spelling
    glossary: Glossary
    source_lang: str
    target_lang: str | None
    limit: int
    count_tokens: Callable[[str], int]

    def plan(self, text: str, prefix: str = "") -> Plan:
        return _Cutting(self, text, prefix).plan

    def fits(self, piece: str) -> bool:
        if len(piece.encode(errors="replace")) + 2 <= self.limit:  # a token has at least one byte; two are added
            return True
        piece = _FILLER.sub("", piece.strip())
        return self.count_tokens(piece.lower() if piece.isupper() else piece) <= self.limit


def _with_pairs_labelled(spans: list[Span]) -> list[Span]:
    """Each pair gets a label of its own, so that no part of the text can pair its tags in another way."""
    labels = {index: str(opening) for opening, closing in partners(spans).items() for index in (opening, closing)}
    return [span._replace(label=labels[index]) if index in labels else span for index, span in enumerate(spans)]


def _shallow(pairs: dict[int, int]) -> dict[int, int]:
    """The pairs that are not absurdly deep inside others. The tags of the rest only keep their order."""
    kept: dict[int, int] = {}
    around: list[int] = []
    for opening, closing in sorted(pairs.items()):
        while around and around[-1] < opening:
            around.pop()
        around.append(closing)
        if len(around) <= _DEEPEST_NESTING:
            kept[opening] = closing
    return kept


class _Cutting:
    """The work on one text. Sentences are found in `outline`, where no span can mislead the splitter."""

    def __init__(self, segmenter: Segmenter, text: str, prefix: str) -> None:
        self.segmenter, self.text, self.prefix, self.plan = segmenter, text, prefix, Plan()
        text = _ANY_SPACE.sub(" ", text)
        spans = find_spans(text)
        self.terms = self._terms_in(masked(text, spans, lambda _: "\0")) if segmenter.glossary else []
        # A term is translated by the glossary, even if the model cannot read it.
        settled = sorted([*spans, *(Span(term.start, term.end, Kind.NAME) for term in self.terms)])
        spans += segmenter.spelling.unreadable(masked(text, settled, lambda _: " "))
        self.spans = _with_pairs_labelled(sorted(spans))
        self.language = masked(text, self.spans, lambda _: " ")
        self.spans = [span._replace(kind=self._kind_in_context(span)) for span in self.spans]
        self.starts = {span.start: span for span in self.spans}
        self.ends = {span.end: span for span in self.spans}
        self.outline = masked(
            text, self.spans, lambda span: "Xx" if span.kind in WORD_LIKE else "\n" if span.kind is Kind.BREAK else " "
        )
        self.outline = _LOOSE_MARKS.sub(lambda marks: " " * len(marks[0]), self.outline)
        self.solid = masked(text, self.spans, lambda _: "x")
        self.position = 0
        self._add_sentences(0, len(text))
        self._keep(len(text))
        if not self.plan.segments and any(span.kind is Kind.NAME for span in set(spans) - set(settled)):
            self.plan.notes.append("The text is left as it is: the model has never seen its letters.")

    def _terms_in(self, given: str) -> list[Term]:
        text, origins = self.segmenter.spelling.visible(TrackedText.of(given))
        found = self.segmenter.glossary.find(text)
        return [Term(origins[start], end_of(given, origins[end - 1]), targets) for start, end, targets in found]

    def _kind_in_context(self, span: Span) -> Kind:
        """A <br> need not end a sentence, while an emoji often does duty for a full stop."""
        if _LINE_BREAK_TAG.fullmatch(self.text, span.start, span.end):
            return Kind.SYMBOL if _GOES_ON.match(self.language, span.end) else Kind.BREAK
        # An address before a sentence is no part of it, unlike a name before its verb.
        may_end = span.kind is Kind.SYMBOL or (span.kind in WORD_LIKE and _AT_START.match(self.language, span.start))
        following = may_end and _NEW_SENTENCE.match(self.language, span.end)
        return Kind.BREAK if following and self.segmenter.spelling.is_common_word(following[1]) else span.kind

    def _keep(self, end: int, instead: str | None = None) -> None:
        if end > self.position:
            self.plan.pieces.append((self.position, self.text[self.position : end] if instead is None else instead))
        self.position = end

    def _within(self, start: int, end: int) -> list[Span]:
        return self.spans[bisect.bisect_left(self.spans, (start,)) : bisect.bisect_left(self.spans, (end,))]

    def _ranges(self, pieces: list[str], start: int, end: int) -> Iterator[tuple[int, int]]:
        """Where `pieces` of the outline lie. No cut divides a span or term, or parts a tag from its words."""
        position = start
        for cut in itertools.accumulate(map(len, pieces[:-1]), initial=start):
            for whole in (self.spans, self.terms):
                before = bisect.bisect_left(whole, (cut,))
                cut = max(cut, whole[before - 1].end) if before else cut
            while cut in self.starts and self.starts[cut].kind is Kind.CLOSE:
                cut = self.starts[cut].end
            while cut in self.ends and self.ends[cut].kind is Kind.OPEN:
                cut = self.ends[cut].start
            if position < cut < end:
                yield position, cut
                position = cut
        yield position, end

    def _add_sentences(self, start: int, end: int, may_unwrap: bool = True) -> None:
        sentences = split_sentences(self.outline[start:end], self.segmenter.source_lang)
        for sentence in self._ranges(sentences, start, end):
            first, last = self._trimmed(*sentence)
            if not _HAS_LETTER.search(self.language, first, last):
                continue
            if may_unwrap and self._is_wrapped(first, last):
                self._add_wrapped(first, last)
                continue
            parts = split_long(self.outline[first:last], self.segmenter.fits)
            if len(parts) == 1:
                self._add_segment(first, last)
                continue
            note = f"A sentence of over {self.segmenter.limit} tokens was translated in {len(parts)} pieces."
            self.plan.notes.append(note)
            for part in self._ranges(parts, first, last):
                self._add_segment(*self._trimmed(*part))

    def _trimmed(self, start: int, end: int) -> tuple[int, int]:
        """Without the spaces and marks at both ends, but with any tag whose partner is inside."""
        piece = self.outline[start:end]
        first, last = start + len(piece) - len(piece.lstrip()), start + len(piece.rstrip())
        spans = self._within(start, end)
        pairs = [(spans[opening], spans[closing]) for opening, closing in partners(spans).items()]
        while True:
            crossing = [(a, b) for a, b in pairs if (first <= a.start < last) != (first <= b.start < last)]
            if not crossing:
                return first, last
            first, last = min(first, *(a.start for a, _ in crossing)), max(last, *(b.end for _, b in crossing))

    def _is_wrapped(self, start: int, end: int) -> bool:
        opening, closing = self.language[start], self.language[end - 1]
        inside = self.language[start + 1 : end - 1]
        if closing in "'’":  # an apostrophe inside a word closes nothing
            inside = regex.sub(r"(?<=\w)['’](?=\w)", "", inside)
        return _WRAPPERS.get(opening) == closing and opening not in inside and closing not in inside

    def _add_wrapped(self, start: int, end: int) -> None:
        """The splitter leaves a quotation whole, and a model often loses its marks."""
        first, last = start + 1, end - 1
        mark = None
        if self.text[start] == "«" and base_language(self.segmenter.target_lang) not in _WRITES_GUILLEMETS:
            inside = self.text[first:last]
            mark, first, last = '"', last - len(inside.lstrip()), first + len(inside.rstrip())
        self._keep(start)
        self._keep(first, mark)
        self._add_sentences(first, last, may_unwrap=False)
        self._keep(last)
        self._keep(end, mark)

    def _add_segment(self, start: int, end: int) -> None:
        if not _HAS_LETTER.search(self.language, start, end):
            return
        # A model takes a label's colon or an ellipsis for the start of more, and invents that.
        terms = self.terms[bisect.bisect_left(self.terms, (start,)) : bisect.bisect_left(self.terms, (end,))]
        ending = _OPEN_END.search(self.solid, max(start, end - 4), end)
        if ending and all(term.end != end for term in terms):
            self._add_segment(*self._trimmed(start, ending.start()))
            self._keep(ending.start())
            spaces_colon = base_language(self.segmenter.target_lang) == "fr" and ending[0].endswith(":")
            self._keep(end, "\xa0" * spaces_colon + ending[0].lstrip())
            return
        self._keep(start)
        spans = tuple(
            span._replace(start=span.start - start, end=span.end - start)
            for span in self._merged(self._within(start, end))
        )
        terms = [term._replace(start=term.start - start, end=term.end - start) for term in terms if term.end <= end]
        self.plan.pieces.append((start, Segment(self.text[start:end], spans, tuple(terms), self.prefix)))
        self.position = end

    def _merged(self, spans: list[Span]) -> list[Span]:
        """A pair of tags around no language is one span, and so is a run such as {day}/{month}."""
        merged: list[Span] = []
        pairs, index = _shallow(partners(spans)), 0
        closing = set(pairs.values())
        while index < len(spans):
            span = spans[index]
            if index in pairs and not _HAS_TEXT.search(self.language, span.end, spans[pairs[index]].start):
                kinds = (inner.kind for inner in spans[index : pairs[index]] if inner.kind in WORD_LIKE)
                span, index = Span(span.start, spans[pairs[index]].end, next(kinds, Kind.TAG)), pairs[index]
            elif span.kind in (Kind.OPEN, Kind.CLOSE) and index not in pairs and index not in closing:
                span = span._replace(kind=Kind.TAG)
            if merged and {merged[-1].kind, span.kind} <= {*WORD_LIKE} and self._joins(merged[-1].end, span.start):
                span = merged.pop()._replace(end=span.end)
            merged.append(span)
            index += 1
        return [span._replace(kind=Kind.TAG) if self._is_part_of_word(span) else span for span in merged]

    def _joins(self, start: int, end: int) -> bool:
        return self.text[start:end] in ("", "/", ":", "-", "_", ".", "=")

    def _is_part_of_word(self, span: Span) -> bool:
        edges = self.language[span.start - 1 : span.start] + self.language[span.end : span.end + 1]
        return span.kind in WORD_LIKE and bool(_IN_WORD.search(edges))
