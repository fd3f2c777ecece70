"""Puts a sentence's spans into its translation, beside the words that they belong to.

A pair gets a run of the output's words inside that of the pair around it. Any other span gets a cut between two words,
and these keep their order. So the result is nested as the source was.
"""

import bisect
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import regex

from ..io.languages import LETTER, upper
from .candidate import Candidate
from .frames import has_frame
from .inline import MARK, WORD_KINDS, Copied, Kind, Piece, Span, Unit, partners
from .links import WORD, Range, best_run
from .numbers.words import spellings
from .segment import Kept

_DEEPEST_PAIR = 30
_LEAST_SHARE, _LEAST_SHARE_OF_ONE = 0.5, 0.7  # that a word must owe to the words in a pair, and to a single one
_CERTAIN, _CLINGING = 100.0, 5.0  # a gain that no guess outweighs, and that of a word that touches a span
_TEXT, _LONG_WORD = regex.compile(r"[\p{L}\p{N}]"), regex.compile(rf"{LETTER}{{4}}")
_DIVIDED_WORD = regex.compile(rf"(?<!{LETTER}){LETTER}++(?:{MARK}++{LETTER}++)++")
_FIGURE, _FIRST_LETTER = regex.compile(r"\d+(?=\D)"), regex.compile(r"\p{L}|$")
Written = list[tuple[Piece, int | None]]  # each piece with its origin


class NoPlace(Exception):
    """The translation lacks the words for a span, or has them where the span cannot go."""


class Placed(NamedTuple):
    unit: Unit
    links: list[tuple[int, int]]  # each is a position in the sentence's unit, and one in this


@dataclass(frozen=True)
class _Word:
    """A stretch of the output, which no span may divide."""

    start: int
    end: int
    piece: Piece
    row: int | None  # in the links
    origin: int | None = None  # in the sentence, where that is certain


def place(candidate: Candidate) -> Placed:
    sentence, text = candidate.prompt.sentence.unit, candidate.text
    frames = (part for part in candidate.prompt.sentence.unframed if isinstance(part, Kept))
    if not all(has_frame(text, part.frame, str(part.source)) for part in frames):
        raise NoPlace
    if not sentence.spans and not candidate.edits and candidate.links is None:
        return Placed(Unit.of([upper(text, candidate.language) if candidate.prompt.in_capitals else text]), [])
    words = _words(candidate)
    insertions = _Placer(candidate, words).insertions() if unplaced(candidate) else {}
    linked = candidate.links.confident() if candidate.links else []
    origins = {row: int(candidate.links.origins[source, 0]) for source, row in linked if candidate.links}

    written: Written = []
    for cut, word in enumerate([*words, None]):
        gap = text[words[cut - 1].end if cut else 0 : word.start if word else len(text)]
        before, after = insertions.get(cut, ([], []))
        written += [*before, (gap, None), *after]
        if word:
            written.append((word.piece, origins.get(word.row) if word.origin is None else word.origin))  # type: ignore[arg-type]
    if candidate.prompt.in_capitals:
        written = [(upper(one, candidate.language) if isinstance(one, str) else one, at) for one, at in written]
    starts = itertools.accumulate((len(one) if isinstance(one, str) else 1 for one, _ in written), initial=0)
    links = [(origin, start) for (_, origin), start in zip(written, starts, strict=False) if origin is not None]
    return _with_shortcuts(Placed(Unit.of(piece for piece, _ in written), links), sentence)


def unplaced(candidate: Candidate) -> list[tuple[int, Piece]]:
    """What needs the links to find its place, each with its position in the sentence."""
    unit = candidate.prompt.sentence.unit
    spans = {at: span for at, span in unit.span_at.items() if span.kind not in (*WORD_KINDS, Kind.SHORTCUT)}
    written = {at for at, span in spans.items() if isinstance(span, Copied) and candidate.has_by_itself(span.text)}
    for pair in partners(unit.spans).items():
        if not written.issuperset(positions := [unit.positions[index] for index in pair]):
            written.difference_update(positions)
    found: list[tuple[int, Piece]] = [(at, span) for at, span in spans.items() if at not in written]
    found += [(edit.origin, edit.piece) for edit in candidate.edits if edit.stretch is None]
    return sorted(found, key=lambda one: one[0])


def _words(candidate: Candidate) -> list[_Word]:
    """An edit is one word. The rest of a word that it touches, such as the 's of "Tom's", is another."""
    text, words, position = candidate.text, list[_Word](), 0
    starts = [start for start, _ in candidate.links.target_words] if candidate.links else []
    edits = sorted((edit.stretch, edit.origin, edit.piece) for edit in candidate.edits if edit.stretch)
    for (start, end), origin, piece in [*edits, ((len(text), len(text)), 0, "")]:
        for word in WORD.finditer(text, position, start):
            row = bisect.bisect(starts, word.start()) - 1 if starts else None
            words.append(_Word(word.start(), word.end(), word[0], row))
        if isinstance(piece, str) and piece.endswith(".") and text[end:] == ".":  # "in the U.S."
            end += 1
        if start < end:
            words.append(_Word(start, end, piece, None, origin))
        position = end
    return _divided(words, candidate) if candidate.links else words


def _divided(words: list[_Word], candidate: Candidate) -> list[_Word]:
    """Where a span stands inside a word, as in 1<sup>er</sup>, that word's translation is divided alike."""
    unit = candidate.prompt.sentence.unit
    for match in _DIVIDED_WORD.finditer(unit.text):
        kinds = {span.kind for span in unit.between(*match.span()).spans}
        stretch = candidate.words_for(*match.span()) if kinds <= {Kind.OPEN, Kind.CLOSE, Kind.STANDALONE} else None
        inside = (i for i, word in enumerate(words) if stretch and stretch[0] <= word.start < stretch[1])
        index = max(inside, key=lambda i: words[i].end - words[i].start, default=None)
        parts = list(regex.finditer(f"[^{MARK}]+", match[0]))
        if index is None or not isinstance(words[index].piece, str):
            continue
        word = words[index]
        texts = _divided_alike(str(word.piece), [part[0] for part in parts], candidate.language)
        if all(texts):
            divided = [replace(word, start=word.end, piece=text) for text in texts]
            divided[0] = replace(divided[0], start=word.start)
            origins = (match.start() + part.start() for part in parts)
            words[index : index + 1] = [replace(one, origin=at) for one, at in zip(divided, origins, strict=True)]
    return words


def _divided_alike(word: str, parts: list[str], language: str | None) -> list[str]:
    """Cuts it as far from its nearer end as the source's word is cut. A figure is cut from its ordinal's ending."""
    if word.isdecimal() and len(word) < 9 and parts[1].isalpha():
        ordinals = spellings(int(word), language, "spellout-ordinal")
        word += ordinals[0][-2:] if ordinals else parts[1]
    figure = None if "".join(parts) == word else _FIGURE.match(word)
    cuts, total = [0], sum(map(len, parts))
    for count, before in enumerate(itertools.accumulate(map(len, parts[:-1])), 1):
        wanted = figure.end() if figure else before if 2 * before <= total else len(word) - (total - before)
        cuts.append(min(max(wanted, cuts[-1] + 1), len(word) - len(parts) + count))
    return [word[max(0, start) : max(0, end)] for start, end in itertools.pairwise([*cuts, len(word)])]


def _with_shortcuts(placed: Placed, sentence: Unit) -> Placed:
    """Each goes before the same letter, so that the key stays, or else before the first."""
    unit, links = placed
    for position, span in sentence.span_at.items():
        if span.kind is Kind.SHORTCUT:
            letter = regex.escape(sentence.text[position + 1 : position + 2])
            same = regex.search(rf"(?i)\b{letter}", unit.text) or regex.search(f"(?i){letter}", unit.text)
            cut = (same or _FIRST_LETTER.search(unit.text)).start()
            unit = Unit.of([*unit.between(0, cut), span, *unit.between(cut, len(unit))])
            links = [(origin, at + (at >= cut)) for origin, at in links]
    return Placed(unit, links)


class _Placer:
    def __init__(self, candidate: Candidate, words: list[_Word]) -> None:
        assert candidate.links is not None
        self.unit, self.words, self.text = candidate.prompt.sentence.unit, words, candidate.text
        self.positions, self.pieces = zip(*unplaced(candidate), strict=True)
        self.pairs = self._free_pairs()
        self.origins = candidate.links.origins
        # before[w, s] is what word w owes to the first s words of the source.
        rows = [np.zeros(len(self.origins)) if one.row is None else candidate.links.weights[one.row] for one in words]
        self.before = np.pad(np.reshape(rows, (len(words), len(self.origins))).cumsum(1), ((0, 0), (1, 0)))
        self.certain = np.array([-1 if word.origin is None else word.origin for word in words], dtype=int)
        self.is_span = np.array([isinstance(word.piece, Span) for word in words], dtype=bool)
        self.is_text = np.array(
            [not isinstance(one.piece, str) or bool(_TEXT.search(one.piece)) for one in words], dtype=bool
        )

    def _is_half(self, index: int) -> bool:
        piece = self.pieces[index]
        return isinstance(piece, Span) and piece.kind in (Kind.OPEN, Kind.CLOSE)

    def _free_pairs(self) -> dict[int, int]:
        """Those that may move. A pair that is very deep, or holds half of another, only keeps its order."""
        pairs, heights = dict[int, int](), dict[int, int]()
        for opening, closing in partners(self.pieces).items():
            index, height = opening + 1, 1
            while index < closing and (index in pairs or not self._is_half(index)):
                height, index = max(height, heights.get(index, 0) + 1), pairs.get(index, index) + 1
            if index == closing and height <= _DEEPEST_PAIR:
                pairs[opening], heights[opening] = closing, height
        return pairs

    def _shares(self, start: int, end: int) -> np.ndarray:
        """What each word owes to a stretch of the sentence."""
        first, last = np.searchsorted(self.origins[:, 1], start), np.searchsorted(self.origins[:, 0], end)
        guessed = self.before[:, max(first, last)] - self.before[:, first]
        return np.where(self.certain < 0, guessed, (start <= self.certain) & (self.certain < end))

    def _gains(self, start: int, end: int) -> np.ndarray:
        """Above 0 for the words that belong in a pair around this stretch."""
        is_single = len(WORD.findall(self.unit.text[start + 1 : end].replace(MARK, " "))) <= 1
        gains = self._shares(start, end) - (_LEAST_SHARE_OF_ONE if is_single else _LEAST_SHARE)
        return gains * np.where(self.is_span, _CERTAIN, 1)

    def _has_words(self, start: int, end: int) -> bool:
        stretch = self.unit.between(start, end)
        return bool(_TEXT.search(stretch.text)) or any(span.kind in WORD_KINDS for span in stretch.spans)

    def insertions(self) -> dict[int, tuple[Written, Written]]:
        """For each cut, what goes before the space between its two words, and what after."""
        found: dict[int, tuple[Written, Written]] = {}
        for cut, is_after, written in self._place(range(len(self.pieces)), (0, len(self.unit)), (0, len(self.words))):
            before, after = found.setdefault(cut, ([], []))
            (after if is_after or after else before).extend(written)
        return found

    def _place(self, indices: range, source: Range, words: Range) -> Iterator[tuple[int, bool, Written]]:
        """Places the pieces of a stretch of the sentence among a stretch of the words, in the order of the output."""
        siblings: list[int] = []
        index, (start, end), (low, high) = indices.start, source, words
        while index < indices.stop:
            if index not in self.pairs and self._is_half(index):  # its partner is elsewhere, so nothing may cross it
                position = self.positions[index]
                has_before, has_after = self._has_words(start, position), self._has_words(position, end)
                cuts = range(low + has_before, high - has_after + 1) if has_before else range(low, low + 1)
                cut = self._best_cut(position, [cut for cut in cuts if self._parts_spans(cut, position)])
                yield from self._place_siblings(siblings, (start, position), (low, cut))
                yield self._at_cut(index, cut, words)
                siblings, start, low = [], position, cut
            else:
                siblings.append(index)
            index = self.pairs.get(index, index) + 1
        yield from self._place_siblings(siblings, (start, end), (low, high))

    def _place_siblings(self, siblings: list[int], source: Range, words: Range) -> Iterator[tuple[int, bool, Written]]:
        runs = self._runs([index for index in siblings if index in self.pairs], source, words)
        inside = {cut for start, end in runs.values() for cut in range(start + 1, end)}
        cuts = [cut for cut in range(words[0], words[1] + 1) if cut not in inside]
        for index in siblings:
            if index not in runs:
                cut = self._best_cut(self.positions[index], cuts)
                cuts, runs[index] = cuts[cuts.index(cut) :], (cut, cut)
        for index in sorted(siblings, key=lambda index: (runs[index], index)):
            if index in self.pairs:
                closing = self.pairs[index]
                yield runs[index][0], True, [(self.pieces[index], None)]
                inner = self.positions[index] + 1, self.positions[closing]
                yield from self._place(range(index + 1, closing), inner, runs[index])
                yield runs[index][1], False, [(self.pieces[closing], None)]
            else:
                yield self._at_cut(index, runs[index][0], words)

    def _runs(self, openings: list[int], source: Range, words: Range) -> dict[int, Range]:
        """For each pair, the run of words that owes most to those inside it. Each first gets its surest word."""
        stretches = {index: (self.positions[index], self.positions[self.pairs[index]]) for index in openings}
        gains = {index: self._gains(*stretch) for index, stretch in stretches.items()}
        order = sorted(openings, key=lambda index: -gains[index][slice(*words)].max(initial=-1))
        is_free, seeds, runs = np.zeros(len(self.words), bool), {}, {}
        is_free[slice(*words)] = True
        for index in order:
            choices = np.flatnonzero(is_free & self.is_text & (gains[index] > -1))  # but no span from outside
            if not len(choices):
                raise NoPlace
            seeds[index] = choices[gains[index][choices].argmax()]
            is_free[seeds[index]] = False
        for index in order:
            (start, end), is_free[seeds[index]] = stretches[index], True
            outside = self.unit.text[source[0] : start] + " " + self.unit.text[end : source[1]]
            is_whole = (
                not outside.strip(MARK + " ")
                and not self._has_words(source[0], start)
                and not self._has_words(end, source[1])
            )
            gains[index][seeds[index]] = max(gains[index][seeds[index]], 0.01)
            first, last = runs[index] = words if is_whole else best_run(gains[index], is_free) or (0, 0)
            is_free[first:last] = False
            if not self.is_text[first:last].any() or (
                _LONG_WORD.search(outside) and self.is_text[first:last].sum() == self.is_text[slice(*words)].sum()
            ):
                raise NoPlace
            is_in_run = (first <= np.arange(len(self.words))) & (np.arange(len(self.words)) < last)
            if (is_in_run != (gains[index] > 0))[self.is_span].any():
                raise NoPlace
        return runs

    def _parts_spans(self, cut: int, position: int) -> bool:
        """Whether the spans before the cut are just those that were before the position."""
        spans = np.flatnonzero(self.is_span)
        return bool(((spans < cut) == (self.certain[spans] < position)).all())

    def _best_cut(self, position: int, cuts: list[int]) -> int:
        """The cut that best parts what came before the position from what came after, and is beside its neighbours."""
        if not cuts:
            raise NoPlace
        count = int(np.searchsorted(self.origins[:, 0], position))
        if count == 0 or self.origins[-1, 1] < position:
            return cuts[-1] if count else cuts[0]
        agreement = np.append(0, np.cumsum(self._shares(0, position) - 0.5))
        previous = np.append(0, self._shares(self.origins[count - 1, 0], position))
        following = np.append(self._shares(position, self.origins[min(count, len(self.origins) - 1), 1] + 1), 0)
        # A span that touches what follows it, or else what precedes it, goes wherever that goes.
        before, after = (self.unit.text[at : at + 1].strip(MARK + " ") for at in (position - 1, position + 1))
        agreement += previous * (_CLINGING if before and not after else 1) + following * (_CLINGING if after else 1)
        return max(cuts, key=lambda cut: agreement[cut])

    def _at_cut(self, index: int, cut: int, words: Range) -> tuple[int, bool, Written]:
        """Gives the piece the spaces that it had in the source, and those that keep it apart from a word."""
        piece, position = self.pieces[index], self.positions[index]
        before, after = self.unit.text[position - 1 : position], self.unit.text[position + 1 : position + 2]
        kind = Kind.OPAQUE if isinstance(piece, str) else piece.kind
        is_word = kind in WORD_KINDS
        if cut < words[1] and (cut == words[0] or (before.isspace() and after.isalnum())):
            return cut, True, [(piece, position), (" " * (after.isspace() or is_word), None)]
        following = self.text[self.words[cut - 1].end :][:1] if cut else ""
        would_join = (is_word or kind is Kind.SYMBOL) and following.isalnum()
        return cut, False, [(" " * (before.isspace() or is_word), None), (piece, position), (" " * would_join, None)]
