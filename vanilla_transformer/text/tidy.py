"""Undoes the habits of a model that has seen only whole sentences."""

import regex

from ..io.languages import lower
from .frames import LONGEST_LABEL
from .numbers.writing import with_own_digits
from .prompt import Prompt
from .spelling import Spelling

_FINAL_STOP = regex.compile(r"(?r)(?<=[^\s.])(?<!\.\w{1,2})\s*[.。]")  # but not that of "U.S." or an ellipsis
_LONGEST_TITLE = 6  # words; after more, a model that has learnt to do without a stop decides
_CAPITALISED = regex.compile(r"\p{Lu}\p{Ll}+\b")


def tidied(text: str, prompt: Prompt, spelling: Spelling, language: str | None) -> str:
    """Every character that is left keeps its position."""
    text, sentence = with_own_digits(text, language), prompt.sentence
    words = len(prompt.source.text.split())
    is_title = sentence.needs_stop or words <= _LONGEST_TITLE
    stop = _FINAL_STOP.match(text) if is_title and sentence.lacks_stop else None
    if stop:
        text = text[: stop.start()]
    is_fragment = sentence.follows_another or (words <= LONGEST_LABEL and sentence.lacks_stop)
    first = _CAPITALISED.match(text) if is_fragment and prompt.source.text[:1].islower() else None
    if first and spelling.is_common_word(first[0]) and not any(first[0] == one.word for one in prompt.stand_ins):
        text = lower(text[0], language) + text[1:]
    return text
