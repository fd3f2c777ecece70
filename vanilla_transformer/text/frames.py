"""What a sentence may have at its edges: a bullet, quotation marks, a label's colon or an ellipsis, or no stop at all.

A model that has not learnt such a frame loses it or invents words, so it reads a plain sentence instead. One that has
learnt it may depend on it, and reads the sentence as it is.
"""

from collections import Counter
from collections.abc import Collection, Sequence

import regex

from .rules import BULLET

BULLET_FRAME, QUOTE_FRAME, ENDING_FRAME, NO_STOP, LABEL = "bullet", "quote", "ending", "no stop", "label"
LONGEST_LABEL = 2  # words
QUOTE = regex.compile(r"(?![‘’'‚‛])\p{Quotation_Mark}")
OPEN_END = regex.compile(r"(?r)(?<=[^\s.:…])\s?(?::|\.\.\.|…)")
_BULLET, _MARK_IN_WORD = regex.compile(rf"{BULLET} "), regex.compile(r"(?<=\w)['’](?=\w)")
_WRAPPERS = ("()", "''", "‘’")
_ANY_WRAPPER, _ANY_OPEN_END = (
    regex.compile(r"[\p{Quotation_Mark}\p{Ps}\p{Pe}]"),
    regex.compile(r"(?r)(?!\.)\p{P}|\.\.\."),
)


def lacks_stop(text: str) -> bool:
    """A script without case may have no stops at all, so this says nothing about those."""
    last = text[-1:]
    return last.lower() != last.upper() or last.isdecimal()


def expects_stop(known_frames: Collection[str], text: str) -> bool:
    """Some models have learnt to do without one only after a label."""
    return NO_STOP not in known_frames and not (LABEL in known_frames and len(text.split()) <= LONGEST_LABEL)


def inside_quotes(text: str) -> tuple[int, int]:
    """Where the text starts and ends without a quotation mark at either edge, if it has none inside."""
    inside, edges = text[1:-1], text[0] + text[-1]
    if edges in _WRAPPERS and set(edges).isdisjoint(_MARK_IN_WORD.sub("", inside)):
        return 1, len(text) - 1
    opens, closes = QUOTE.match(edges[0]), QUOTE.match(edges[1])
    if not (opens or closes) or QUOTE.search(inside):
        return 0, len(text)
    return len(text) - len(text[1:].lstrip()) if opens else 0, len(text[:-1].rstrip()) if closes else len(text)


def regular_frames(sources: Sequence[str]) -> set[str]:
    """Those that a model learns from a corpus with this sample: one source in a thousand has them."""
    counts = Counter[str]()
    for source in filter(None, map(str.strip, sources)):
        counts[BULLET_FRAME] += bool(_BULLET.match(source))
        counts[QUOTE_FRAME] += inside_quotes(source) != (0, len(source))
        counts[ENDING_FRAME] += bool(OPEN_END.match(source))
        counts[NO_STOP] += lacks_stop(source)
    return {frame for frame, count in counts.items() if count >= len(sources) / 1000}


def has_frame(translation: str, frame: str, marks: str) -> bool:
    """Whether the model wrote these marks, or its language's own for them."""
    if frame == BULLET_FRAME:
        return regex.match(regex.sub(r"\d", r"\\d", regex.escape(marks.strip())), translation) is not None
    return bool(_ANY_WRAPPER.search(translation) if frame == QUOTE_FRAME else _ANY_OPEN_END.match(translation))
