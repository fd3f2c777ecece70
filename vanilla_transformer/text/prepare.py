"""Turns a unit into its parts: the sentences for the model, and all that is kept between them."""

from collections.abc import Iterator
from dataclasses import dataclass

from ..memory.memory import Memory
from .glossary import Glossary
from .inline import Unit
from .matches import exact_match
from .neighbours import settled
from .notices import Notice
from .recognise import Found, end_of, recognise
from .segment import Part, Segmenter, Sentence
from .spelling import UNREADABLE, Spelling
from .tracked_text import TrackedText

_UNSEEN = Notice("unknown-letters", "The text is left as it is: the model has never seen its letters.")


@dataclass(frozen=True)
class Preparer:
    spelling: Spelling
    segmenter: Segmenter
    glossary: Glossary
    memory: Memory

    def parts(self, unit: Unit, prefix: str) -> tuple[list[Part], list[Notice]]:
        known = exact_match(self.memory, unit)
        if known:
            return [known], []
        unit = recognise(unit)
        unit = unit.with_copied(self._terms(unit))  # before the next step, since a term need not be readable
        unit = unit.with_copied(self.spelling.unreadable(unit))
        parts = self.segmenter.parts(settled(unit, self.spelling), prefix)
        is_unread = any(span.label == UNREADABLE for span in unit.spans)
        notices = [_UNSEEN.about(unit)] if is_unread and not any(isinstance(part, Sentence) for part in parts) else []
        if self.memory:
            parts = [(isinstance(part, Sentence) and exact_match(self.memory, part.unit)) or part for part in parts]
        return parts, notices

    def _terms(self, unit: Unit) -> Iterator[Found]:
        if self.glossary:
            text, origins = self.spelling.visible(TrackedText.of(unit.text))
            for start, end, term in self.glossary.find(text):
                yield Found(origins[start], end_of(unit.text, origins[end - 1]), term)
