"""Signs that a translation has gone wrong as a whole."""

from collections.abc import Iterator

import regex

from ..candidate import Candidate
from ..notices import suspect
from .fault import Fault

_LOOP = regex.compile(r"(?i)(?<!\w)(\w\D{0,60}?)(?:[ ,]+\1(?!\w)){2}|(\p{L}{1,8}?)\2{5}")
_SMALL_WORD = regex.compile(r"\b[\p{Ll}\p{Lo}]\w")
_WILD_RATIO, _WILD_SLACK = 2.5, 8  # tokens


def _letters(text: str) -> str:
    return "".join(filter(str.isalpha, text.casefold()))


def shape_faults(candidate: Candidate, end_token: int) -> Iterator[Fault]:
    source, text, tokens = candidate.prompt.source.text, candidate.text, candidate.result.tokens
    read, written = len(candidate.result.source_ids), len(tokens)
    if tokens[-1] != end_token:
        yield Fault(suspect("runs-on", "it ran on until the length limit stopped it"), is_babble=True)
    elif written - len(set(tokens)) >= 2 and _LOOP.search(text) and not _LOOP.search(source):
        yield Fault(suspect("repeats", "it repeats itself"), is_babble=True)
    elif not text or (read > _WILD_RATIO * written + _WILD_SLACK and len(source) > 1.5 * len(text)):
        yield Fault(suspect("too-short", "it is empty, or far shorter than its source"))
    elif written > _WILD_RATIO * read + _WILD_SLACK and len(text) > 1.5 * len(source):
        yield Fault(suspect("too-long", "it is far longer than its source"), is_babble=True)


def is_untranslated(candidate: Candidate) -> bool:
    """A name or a single word may well stay as it is. Even a sentence may, so this is no fault to repair."""
    source, text = candidate.prompt.source.text, candidate.text
    is_alike = abs(len(text) - len(source)) < 9 and _letters(text) == _letters(source)
    return is_alike and len(_SMALL_WORD.findall(source)) > 1
