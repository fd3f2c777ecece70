"""Plain words that take the place of placeholders and addresses while a model translates."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import regex

from ...io.languages import base_language, capitalised, locale_of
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
    """`word` replaces `span` in the source, and should come back as one of `forms`. `rewritten` then replaces it.

    Without forms, it is put beside the words that attended to its neighbours.
    """

    span: Span
    word: str
    forms: tuple[str, ...]
    rewritten: str = ""  # left out, the span's own text
    place: tuple[int, int] = 0, 1  # which of how many like words it is

    def found_in(self, translation: str) -> list[regex.Match]:
        """One match, or none if the word is there too seldom or too often."""
        if not self.forms:
            return []
        matches = list(whole_word(*self.forms, *map(capitalised, self.forms)).finditer(translation))
        return matches[self.place[0] :][:1] if len(matches) == self.place[1] else []


def _and(language: str | None) -> str:
    locale = locale_of(language)
    word = locale.list_patterns["standard"].get("2", "").format("", "") if locale else ""
    return word.strip() if regex.fullmatch(r" \p{L}+ ", word) else ""


def conjunctions(segment: Segment, source_lang: str, target_lang: str | None) -> tuple[StandIn, ...]:
    """For each ampersand between words, the two languages' "and"."""
    spans = [span for span in segment.spans if span.kind is Kind.AND]
    if not (spans and (word := _and(source_lang)) and (form := _and(target_lang))):
        return ()
    starts = sorted(
        [span.start for span in spans] + [m.start() for m in whole_word(word).finditer(segment.text.lower())]
    )
    return tuple(StandIn(span, word, (form,), place=(starts.index(span.start), len(starts))) for span in spans)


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
