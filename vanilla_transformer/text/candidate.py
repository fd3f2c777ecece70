"""One translation of one sentence, from the model's output until it is a unit again."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import regex

from ..decoding.result import SearchResult
from ..io.languages import LETTER
from .inline import Piece
from .links import Links, Range, best_run
from .notices import Notice
from .numbers.reading import Form, numbers_in
from .prompt import Prompt, StandIn

_LEAST_SHARE = 0.4  # of some word's attention, or the source's words count as dropped
_NAME = regex.compile(r"\b\p{Lu}\p{L}{2,}\b")
_IN_WORD = regex.compile(f"(?<={LETTER})(?={LETTER})")
_IN_NUMBER_OR_NAME, _NUMBER_GOES_ON = regex.compile(r"(?<=\d[.,]?|\p{Latin})"), regex.compile(r"[.,]?\d")


class Edit(NamedTuple):
    """Puts `piece`, which comes from `origin` in the sentence, in place of a stretch of the output.

    Without a stretch, it goes beside the translation of its neighbours.
    """

    origin: int
    piece: Piece
    stretch: Range | None


def occurrences(word: str, text: str) -> list[Range]:
    """Where the text has it, and not as a part of a longer word or number."""
    found, start = [], text.find(word) if word else -1
    while start >= 0:
        end = start + len(word)
        goes_back = _IN_NUMBER_OR_NAME if word[0].isdecimal() else _IN_WORD
        goes_on = _NUMBER_GOES_ON if word[-1].isdecimal() else _IN_WORD
        if not goes_back.match(text, start) and not goes_on.match(text, end):
            found.append((start, end))
        start = text.find(word, start + 1)
    return found


def copied_names(prompt: Prompt, translation: str) -> set[str]:
    return set(_NAME.findall(translation)).intersection(_NAME.findall(prompt.source.text))


@dataclass(eq=False)
class Candidate:
    prompt: Prompt
    result: SearchResult
    text: str  # the result's, tidied
    language: str | None
    edits: list[Edit] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    # These two take a forced pass. It is made once, and only for a candidate that needs it.
    links: Links | None = None
    token_log_probs: list[float] = field(default_factory=list)

    def find(self, stand_in: StandIn) -> Range | None:
        """Where the output has the stand-in, if it has it just once."""
        word, original = stand_in.word, stand_in.original
        stretches = occurrences(word, self.text)
        if not stretches and word.isdecimal():  # in words, or in another script
            numbers = (one for one in numbers_in(self.text, self.language) if one.form is not Form.MONTH)
            stretches = [(one.start, one.end) for one in numbers if one.value == int(word) and not one.units]
        spelling = original if isinstance(original, str) else original.text if original else ""
        if not stretches and self.has_by_itself(spelling):
            stretches = [(self.text.index(spelling), self.text.index(spelling) + len(spelling))]
        return stretches[0] if len(stretches) == 1 else None

    def has_by_itself(self, text: str) -> bool:
        """Whether the model wrote `text` without having read it, as one does that knows the sentence."""
        return bool(text.strip()) and self.text.count(text) == 1 and text not in self.prompt.source.text

    def is_free(self, stretch: Range) -> bool:
        return not self._edited()[slice(*stretch)].any()

    def _edited(self) -> np.ndarray:
        """For each character of the output, whether an edit replaces it."""
        edited = np.zeros(len(self.text), bool)
        for stretch in filter(None, (edit.stretch for edit in self.edits)):
            edited[slice(*stretch)] = True
        return edited

    def words_for(self, start: int, end: int) -> Range | None:
        """The free stretch of the output that owes most to this stretch of the sentence. None if that was dropped."""
        assert self.links is not None
        words, origins = self.links.target_words, self.links.origins
        shares = self.links.weights[:, (origins[:, 1] >= start) & (origins[:, 0] < end)].sum(1)
        is_word = np.array([self.text[first].isalnum() for first, _ in words], dtype=bool)
        gains = np.where(is_word, shares - _LEAST_SHARE, -0.01)
        run = best_run(gains, ~self._edited()[[first for first, _ in words]])
        if run is None or gains[slice(*run)].sum() <= 0:
            return None
        return words[run[0]][0], words[run[1] - 1][1]
