"""What `details=true` adds to a reply: word links and confidences, for the whole text and for each sentence."""

import bisect
import difflib
from collections.abc import Sequence

import regex

from ..text.results import WORD_START, Outcome, Translation, Wanted, as_result, by_part
from ..text.segment import Passage
from .schemas import Details, MemoryMatch, Option, Segment

_NOT_LETTERS = regex.compile(r"<[^<>]*>|\W")


def _word_confidences(translation: Translation) -> list[float | None]:
    """That of each word's least sure token. None for a word that the model did not write, such as a placeholder."""
    written, lowest = [""], [1.0]
    for token, confidence in translation.confidences or ():
        if token.startswith(" "):
            written, lowest = [*written, ""], [*lowest, 1.0]
        if letters := _NOT_LETTERS.sub("", token).lower():
            written[-1], lowest[-1] = written[-1] + letters, min(lowest[-1], confidence)
    words = [_NOT_LETTERS.sub("", word).lower() for word in translation.text.split()]
    found: list[float | None] = [None] * len(words)
    matcher = difflib.SequenceMatcher(None, words if translation.confidences else [], written, autojunk=False)
    for ours, theirs, size in matcher.get_matching_blocks():
        found[ours : ours + size] = [round(confidence, 3) for confidence in lowest[theirs : theirs + size]]
    return found


def details_of(
    whole: Translation, passage: Passage, outcomes: Sequence[Outcome], language: str, wanted: Wanted
) -> Details:
    segments = []
    for source, outcome in by_part(passage, outcomes, language):
        result = as_result(str(source), outcome, wanted)
        options = [
            Option(text=own.text, alignment=own.alignment or [], confidences=_word_confidences(own))
            for own in result.translations[: wanted.n_best]
        ]
        is_sentence = bool(result.translations[0].confidences or result.matches)
        matches = [MemoryMatch(**match._asdict()) for match in result.matches]
        segments.append(
            Segment(
                source=str(source), isSentence=is_sentence, options=options, warnings=result.warnings, matches=matches
            )
        )

    starts = [word.start() for word in WORD_START.finditer(whole.text)]
    confidences: list[float | None] = [None] * len(starts)
    offset = 0
    for best, *_ in (segment.options for segment in segments):
        for word, confidence in zip(WORD_START.finditer(best.text), best.confidences, strict=True):
            if confidence is not None:
                confidences[bisect.bisect(starts, offset + word.start()) - 1] = confidence
        offset += len(best.text)
    return Details(alignment=whole.alignment or [], confidences=confidences, segments=segments)
