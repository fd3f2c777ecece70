"""Over random units: no span is lost, emptied or crossed, whatever the model writes."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sample_text import FRENCH

from vanilla_transformer.text.inline import WORD_KINDS, Kind, Span, Unit, dissolved

WORDS = st.sampled_from([*FRENCH, "1990", "3,5 %", "{x}", "🎂", "Łukasz", "«", "»", ":", "(", ")"])
SINGLES = [Kind.OPAQUE, Kind.STANDALONE, Kind.SYMBOL, Kind.LINE_BREAK, Kind.BOUNDARY]


def spaced(children):
    """Most neighbours have a space between them."""
    gaps = st.sampled_from([" ", " ", " ", ""])
    return st.lists(st.tuples(gaps, children), min_size=1, max_size=5).map(
        lambda items: [piece for gap, pieces in items for piece in (gap, *pieces)][1:]
    )


def enclosed(children):
    return st.tuples(st.sampled_from("bi"), spaced(children)).map(
        lambda pair: [Span(Kind.OPEN, label=pair[0]), *pair[1], Span(Kind.CLOSE, label=pair[0])]
    )


LEAVES = st.one_of(WORDS, WORDS, WORDS, st.sampled_from(SINGLES).map(Span)).map(lambda piece: [piece])
UNITS = spaced(st.recursive(LEAVES, enclosed, max_leaves=8)).map(Unit.of)


def outline(unit):
    """For each span, the pairs around it. And the pairs that hold a word."""
    around, stack, filled = {}, [], set()
    for piece in dissolved(unit):
        if any(map(str.isalnum, piece)) if isinstance(piece, str) else piece.kind in WORD_KINDS:
            filled.update(stack)
        if isinstance(piece, Span):
            assert piece not in around
            around[piece] = tuple(stack)
            if piece.kind is Kind.OPEN:
                stack.append(piece)
            elif piece.kind is Kind.CLOSE:
                stack.pop()
    return around, filled


def between_boundaries(unit):
    groups = itertools.groupby(outline(unit)[0], lambda span: span.kind is Kind.BOUNDARY)
    return [set(group) for _, group in groups]


@pytest.mark.parametrize("model", ["french", "babbler"])
def test_no_span_is_lost_emptied_or_crossed(model, request):
    translator = request.getfixturevalue(model)

    @settings(max_examples=150)
    @given(UNITS)
    def check(unit):
        (outcome,) = translator.translate_units([unit])
        output = outcome.renderings[0].unit
        (around, filled), (now_around, now_filled) = outline(unit), outline(output)
        assert now_around == around and now_filled >= filled
        assert between_boundaries(output) == between_boundaries(unit)

    check()
