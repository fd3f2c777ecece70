"""Settles what spans are by their neighbours: some belong together, and some end a sentence."""

import bisect
from collections.abc import Iterator

import regex

from ..io.languages import LETTER
from .inline import MARK, WORD_KINDS, Copied, Kind, Unit, partners
from .recognise import Found
from .rules import A_NUMBER
from .spelling import UNREADABLE, Spelling

_TEXT, _IN_WORD = regex.compile(r"[\p{L}\p{N}]"), regex.compile(LETTER)
_WORD_BEFORE, _WORD_AFTER = regex.compile(rf"(?r){LETTER}{{1,60}}+"), regex.compile(rf"{LETTER}{{1,60}}+")
_RAISED = regex.compile(rf"(?:{LETTER}{{1,60}}+(?:[.,]\d++)?{MARK}[-−+]?\d[\d,–+-]{{0,20}}+{MARK})++{LETTER}*+")
_JOINTS = ("", "/", ":", "-", "_", ".", "=")
_BOXES = ("a", "span", "del", "ins")  # tags that are often set apart without a space, as a template's <c:if> is
_SPACING = rf"[\p{{Zs}}{MARK}]{{0,300}}+"
_GOES_ON = regex.compile(rf"{_SPACING}[\p{{Ll}}.,;:!?]")
_NEW_SENTENCE = regex.compile(rf"{_SPACING}(\p{{Lu}}\p{{Ll}}*+)[\p{{Zs}}'’,-]{{1,300}}+\p{{Ll}}")
_AT_START = regex.compile(rf"(?<=(?:^|[\n.!?])[\p{{Zs}}{MARK}]{{0,300}})")


def settled(unit: Unit, spelling: Spelling) -> Unit:
    if not unit.spans:
        return unit
    unit = unit.with_copied(_empty_pairs(unit))
    unit = unit.with_copied(_raised_figures(unit))
    unit = unit.with_copied(_joined_words(unit))
    return unit.with_copied(_in_context(unit, spelling))


def _empty_pairs(unit: Unit) -> Iterator[Found]:
    """A pair around no language, such as <b>{name}</b>, is one span."""
    pairs, done = partners(unit.spans), 0
    terms = [position for position, span in unit.span_at.items() if span.kind is Kind.TERM]
    language = sorted([*terms, *(match.start() for match in _TEXT.finditer(unit.text))]) if pairs else []
    for opening, closing in sorted(pairs.items()):
        start, end = unit.positions[opening], unit.positions[closing] + 1
        if start < done or bisect.bisect(language, start) != bisect.bisect(language, end - 1):
            continue
        by_kind = {span.kind: span for span in unit.spans[opening:closing]}
        kinds = (Kind.BOUNDARY, Kind.OPAQUE, Kind.LINE_BREAK, Kind.SYMBOL)
        main = next((by_kind[kind] for kind in kinds if kind in by_kind), None)
        if main is None:
            main = Copied(Kind.SYMBOL if unit.text[start:end].strip(MARK) else Kind.STANDALONE)
        yield Found(start, end, Copied(main.kind, sample=main.sample))
        done = end


def _raised_figures(unit: Unit) -> Iterator[Found]:
    """A figure in a style of its own is no part of the word before it, as in m², 10⁶, H₂O or a footnote's number."""
    for match in _RAISED.finditer(unit.text):
        start, end = match.span()
        spans = unit.between(start, end).spans
        if partners(spans) != {index: index + 1 for index in range(0, len(spans), 2)}:
            continue
        base = match[0].partition(MARK)[0]
        if base[-1].isdecimal():
            yield Found(start, end, Copied(Kind.OPAQUE, sample=base if len(base) == 4 else A_NUMBER))
        elif len(spans) > 2 or not match[0].endswith(MARK):
            yield Found(start, end, Copied(Kind.OPAQUE))
        else:
            yield Found(start + len(base), end, Copied(Kind.STANDALONE))


def _joined_words(unit: Unit) -> list[Found]:
    """A run such as {day}/{month} is one word, and so are neighbours that the model cannot read."""
    runs: list[Found] = []
    for position, span in unit.span_at.items():
        if span.kind is not Kind.OPAQUE:
            continue
        gap = unit.text[runs[-1].end : position] if runs else None
        if gap in _JOINTS or (gap == " " and span.label == runs[-1].span.label == UNREADABLE):
            runs[-1] = runs[-1]._replace(end=position + 1)
        else:
            runs.append(Found(position, position + 1, Copied(Kind.OPAQUE, label=span.label, sample=span.sample)))
    return [run for run in runs if run.end > run.start + 1]


def _in_context(unit: Unit, spelling: Spelling) -> Iterator[Found]:
    text = unit.text

    def starts_sentence(position: int) -> bool:
        following = _NEW_SENTENCE.match(text, position)
        return bool(following) and spelling.is_common_word(following[1])

    for start, span in unit.span_at.items():
        end = start + 1
        if span.kind is Kind.LINE_BREAK:
            yield Found(start, end, Copied(Kind.SYMBOL if _GOES_ON.match(text, end) else Kind.BOUNDARY))
        elif span.kind is Kind.OPAQUE and _IN_WORD.search(text[start - 1 : start] + text[end : end + 1]):
            yield Found(start, end, Copied(Kind.STANDALONE))  # as in "chat{s}"
        elif span.kind is Kind.CLOSE:
            is_label = span.text == "]" and _NEW_SENTENCE.match(text, end) and _is_label(unit, start)
            if is_label or _parts_two_words(unit, start):
                yield Found(end, end, Copied(Kind.BOUNDARY))
        elif _may_part_sentences(unit, start) and starts_sentence(end):
            yield Found(start, end, Copied(Kind.BOUNDARY))


def _may_part_sentences(unit: Unit, position: int) -> bool:
    """An emoji often does duty for a full stop. An address before a sentence is no part of it."""
    kind = unit.kind_at(position)
    is_apart = kind is Kind.SYMBOL or (kind is Kind.OPAQUE and _AT_START.match(unit.text, position))
    return bool(is_apart) and unit.kind_at(position + 1) not in WORD_KINDS


def _is_label(unit: Unit, closing: int) -> bool:
    """Whether the brackets start the text or follow a colon, as in a mail's subject."""
    opening = unit.text.rfind(MARK, 0, closing)
    return unit.text[max(0, opening - 3) : opening].strip()[-1:] in ("", ":", MARK)


def _parts_two_words(unit: Unit, closing: int) -> bool:
    """Tells <i>Rouge</i><b>Bleu</b> and <a>rouge</a><a>bleu</a> from <i>Bon</i><b>jour</b>."""
    end = closing + 1
    while unit.kind_at(end) is Kind.OPEN:
        end += 1
    start = closing
    while end > closing + 1 and unit.kind_at(start - 1) is Kind.CLOSE:
        start -= 1
    before, after = _WORD_BEFORE.match(unit.text, 0, start), _WORD_AFTER.match(unit.text, end)
    if end == closing + 1 or not (before and after):
        return False
    if before[0][-1].isdecimal() or after[0][0].isdecimal():
        return before[0][-1].isdecimal() == after[0][0].isdecimal()
    name = unit.span_at[closing].label.rpartition(" ")[2]
    is_box = (name in _BOXES or ":" in name) and min(len(before[0]), len(after[0])) > 2
    return is_box or (before[0][-1].islower() and after[0][0].isupper())
