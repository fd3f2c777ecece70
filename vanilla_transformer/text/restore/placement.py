"""Turns a model's output for one variant back into the user's text: spans, capitals and the final stop."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import regex

from ..prepare.segments import Segment
from ..prepare.shields import WORD_LIKE, Kind, Span, partners
from ..prepare.variants import Variant
from .alignment import Affinity, best_run

_FINAL_STOP = regex.compile(r"(?<=\S)\s*[.?。？]$")


class Restored(NamedTuple):
    """Each link is a position in the segment and one in `text`."""

    text: str
    links: list[tuple[int, int]]


class _Edit(NamedTuple):
    """Puts `text`, which holds the span that starts at `origin`, in place of the output from `start` to `end`."""

    start: int
    end: int
    text: str
    origin: int


def without_added_stop(output: str, variant: Variant) -> str:
    return _FINAL_STOP.sub("", output) if variant.has_added_stop else output


def needs_affinity(segment: Segment, variant: Variant) -> bool:
    return bool(_unplaced(segment, variant))


def _unplaced(segment: Segment, variant: Variant) -> list[Span]:
    replaced = {stand_in.span for stand_in in variant.stand_ins}
    spans = [span for span in segment.spans if span not in replaced and span.kind is not Kind.SHORTCUT]
    return sorted([*spans, *(one.span for one in variant.stand_ins if not one.forms)], key=lambda span: span.start)


def _shortcuts(segment: Segment, output: str) -> Iterator[_Edit]:
    """Before the same letter, so that the key stays, or else before the first."""
    for span in segment.spans:
        if span.kind is Kind.SHORTCUT:
            letter = regex.escape(segment.text[span.end : span.end + 1])
            found = regex.search(rf"(?i)\b{letter}", output) or regex.search(f"(?i){letter}", output)
            start = (found or regex.search(r"\p{L}|$", output)).start()
            yield _Edit(start, start, segment.text[span.start : span.end], span.start)


def restore(segment: Segment, variant: Variant, output: str, affinity: Affinity | None) -> Restored:
    """Links are found only if there is an `affinity`."""
    edits = [
        _Edit(match.start(), match.end(), one.rewritten or segment.text[one.span.start : one.span.end], one.span.start)
        for one in variant.stand_ins
        for match in one.found_in(output)
    ]
    edits += _shortcuts(segment, output)
    origins = {}
    if affinity is not None:
        placer = _Placer(segment, variant, output, affinity)
        edits += placer.edits()
        for (start, _), row in zip(affinity.target_units, affinity.weights, strict=True):
            if len(row):
                origins[start] = int(placer.unit_origins[row.argmax(), 0])

    text, links, position = "", [], 0
    for edit in [*sorted(edits, key=lambda edit: edit[:2]), _Edit(len(output), len(output), "", 0)]:
        cuts = [position, *(start for start in origins if position < start < edit.start), edit.start]
        for start, end in itertools.pairwise(cuts):
            if start in origins and start < end:
                links.append((origins[start], len(text)))
            text += output[start:end].upper() if variant.in_capitals else output[start:end]
        if edit.text and affinity is not None:
            links.append((edit.origin, len(text) + len(edit.text) - len(edit.text.lstrip())))
        shares_stop = edit.text.endswith(".") and output[edit.end :] == "."  # "in the U.S."
        text, position = text + edit.text, max(position, edit.end + shares_stop)
    return Restored(text, links)


class _Placer:
    """Finds places for the spans that the model did not see.

    A pair of tags gets a run of the output's units inside that of the pair around it. Any other span gets a cut
    between two units, and these keep their order. So the result is nested as the source was.
    """

    def __init__(self, segment: Segment, variant: Variant, output: str, affinity: Affinity) -> None:
        self.spans = _unplaced(segment, variant)
        self.rewritten = {one.span: one.rewritten for one in variant.stand_ins}
        self.pairs = partners(self.spans)
        self.source, self.output = segment.text, output
        self.units, self.weights = affinity.target_units, affinity.weights
        origins = variant.source.origins
        ends = [(origins[start], origins[end - 1]) for start, end in affinity.source_units]
        self.unit_origins = np.array(ends, dtype=int).reshape(-1, 2)

    def edits(self) -> Iterator[_Edit]:
        latest = 0
        for position, span, text in self._place(0, len(self.spans), 0, len(self.units)):
            latest = max(latest, position)
            yield _Edit(latest, latest, text, span.start)

    def _text(self, span: Span) -> str:
        return self.rewritten.get(span) or self.source[span.start : span.end]

    def _place(self, first: int, last: int, low: int, high: int) -> Iterator[tuple[int, Span, str]]:
        """Spans `first` to `last` among the units `low` to `high`, in the order of the output."""
        children: list[int] = []
        index, start = first, low
        while index < last:
            span = self.spans[index]
            if span.kind is Kind.TAG and span.label:  # its partner is in another sentence, so nothing may cross it
                cut = self._best_cut(span, list(range(start, high + 1)))
                yield from self._place_siblings(children, start, cut)
                yield self._at_cut([span], cut, low, high)
                children, start = [], cut
            else:
                children.append(index)
            index = self.pairs.get(index, index) + 1
        yield from self._place_siblings(children, start, high)

    def _place_siblings(self, children: list[int], low: int, high: int) -> Iterator[tuple[int, Span, str]]:
        runs = self._runs([child for child in children if child in self.pairs], low, high)
        cuts = [cut for cut in range(low, high + 1) if not any(start < cut < end for start, end in runs.values())]
        for child in children:
            if child not in runs:
                cut = self._best_cut(self.spans[child], cuts)
                cuts, runs[child] = cuts[cuts.index(cut) :], (cut, cut)
        for child in sorted(children, key=lambda child: (runs[child], child)):
            (start, end), span, closing = runs[child], self.spans[child], self.pairs.get(child, child)
            if start < end:
                yield self.units[start][0], span, self._text(span)
                yield from self._place(child + 1, closing, start, end)
                yield self.units[end - 1][1], self.spans[closing], self._text(self.spans[closing])
            else:  # a single span, or a pair for which no word is left
                yield self._at_cut(self.spans[child : closing + 1], start, low, high)

    def _runs(self, openings: list[int], low: int, high: int) -> dict[int, tuple[int, int]]:
        """For each pair, the free run of units that owes most to the words inside it. The surest pair goes first."""
        gains = {}
        for opening in openings:
            start, end = self.spans[opening].start, self.spans[self.pairs[opening]].start
            inside = (self.unit_origins[:, 1] > start) & (self.unit_origins[:, 0] < end)
            gains[opening] = self.weights[:, inside].sum(1) - 0.5
        runs, free = {}, set(range(low, high))
        for opening in sorted(openings, key=lambda opening: -gains[opening][low:high].max(initial=-1)):
            if run := best_run(gains[opening], sorted(free)):
                runs[opening] = run
                free -= set(range(*run))
        return runs

    def _best_cut(self, span: Span, cuts: list[int]) -> int:
        """The cut that best parts what came before the span from what came after, and is beside its neighbours."""
        count = int((self.unit_origins[:, 0] < span.start).sum())
        if count in (0, len(self.unit_origins)):
            return cuts[-1] if count else cuts[0]
        agreement = np.append(0, np.cumsum(self.weights[:, :count].sum(1) - 0.5))
        agreement += np.append(0, self.weights[:, count - 1]) + np.append(self.weights[:, count], 0)
        return max(cuts, key=lambda cut: agreement[cut])

    def _at_cut(self, spans: Sequence[Span], cut: int, low: int, high: int) -> tuple[int, Span, str]:
        """With the spaces that the span had in the source, and those that keep it apart from a word."""
        text, first = "".join(map(self._text, spans)), spans[0]
        before, after = self.source[first.start - 1 : first.start], self.source[spans[-1].end : spans[-1].end + 1]
        stands_apart = first.kind in (*WORD_LIKE, Kind.AND, Kind.TERM)
        if cut < high and (cut == low or (before.isspace() and after.isalnum())):
            return self.units[cut][0], first, text + " " * (after.isspace() or stands_apart)
        position = self.units[cut - 1][1] if cut else 0
        joins_next = (stands_apart or first.kind is Kind.SYMBOL) and self.output[position : position + 1].isalnum()
        return position, first, " " * (before.isspace() or stands_apart) + text + " " * joins_next
