"""Plain words that take the place of placeholders and addresses while a model translates."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import regex

from ...io.languages import base_language, capitalised
from .glossary import whole_word
from .segments import Segment
from .shields import WORD_LIKE, Kind, Span

# Words that most models carry over as they are. Small numbers would be spelt out.
EASY_NUMBERS = ("25", "45", "35", "27", "48", "63", "72", "56", "84", "39", "91", "67")
_STAND_INS = {
    Kind.NAME: ("Tom", "John", "Alice", "Jack", "Paul", "Bob", "Anna", "Sam", "David", "Laura", "Max", "Peter"),
    Kind.NUMBER: EASY_NUMBERS,
    Kind.PLACE: ("Boston", "Paris", "Tokyo", "Chicago", "Berlin", "Madrid", "Toronto", "Oslo"),
}
# For a model that never learnt to copy a name. The first form goes into a source.
_SOMEONE = {
    "en": ("someone", "somebody"),
    "de": ("jemand", "jemanden", "jemandem"),
    "fr": ("quelqu'un", "quelqu’un"),
    "es": ("alguien",),
    "it": ("qualcuno",),
    "nl": ("iemand",),
    "pt": ("alguém",),
}
_MOST_TRIED_SINGLY = 3


class StandIn(NamedTuple):
    """`word` replaces `span` in the source, and should come back as one of `forms`. `rewritten` then replaces it."""

    span: Span
    word: str
    forms: tuple[str, ...]
    rewritten: str = ""  # left out, the span's own text

    def found_in(self, translation: str) -> list[regex.Match]:
        return list(whole_word(*self.forms, *map(capitalised, self.forms)).finditer(translation))


def stand_in_choices(segment: Segment, source_lang: str, target_lang: str | None) -> Iterator[tuple[StandIn, ...]]:
    """The sets of stand-ins that are worth a try, starting with the empty one."""
    yield ()
    slots = [span for span in segment.spans if span.kind in WORD_LIKE]
    if not slots:
        return
    taken = " ".join([segment.text, *(target for term in segment.terms for target in term.targets)]).casefold()

    def assigned(kinds: list[Kind]) -> tuple[StandIn, ...]:
        free = {kind: (word for word in words if word.casefold() not in taken) for kind, words in _STAND_INS.items()}
        words = [next(free[kind], "") for kind in kinds]
        return tuple(StandIn(span, word, (word,)) for span, word in zip(slots, words, strict=True) if word)

    likeliest = assigned([span.kind for span in slots])
    sizes = range(1, len(slots)) if len(slots) <= _MOST_TRIED_SINGLY else ()
    yield from (some for size in sizes for some in itertools.combinations(likeliest, size))
    yield likeliest
    yield assigned([Kind.NUMBER if span.kind is Kind.NAME else Kind.NAME for span in slots])

    words, forms = (_SOMEONE.get(base_language(language)) for language in (source_lang, target_lang))
    first = next((one for one in likeliest if one.span.kind is Kind.NAME), None)
    if first and words and forms and not any(word in taken for word in words):
        someone = StandIn(first.span, words[0] if first.span.start else capitalised(words[0]), forms)
        yield tuple(
            someone if one is first else one for one in likeliest if one is first or one.span.kind is Kind.NUMBER
        )
