"""Notices the words that a translation has left out.

Attention nominates them: no token of the translation looked at them much. The model confirms it, if it finds the
translation likelier from a source without them. Only a translation that is shorter than usual pays for this.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import regex

from ...decoding.searcher import Output, Searcher
from ...io.languages import LETTER, UNSPACED
from ..restore.alignment import overlaps, source_ranges

_WORD = regex.compile(rf"{LETTER}+(?:-{LETTER}+)*['’]?|{UNSPACED}+")
_SHORTEST_CONTENT_WORD = 4
_SHORT, _UNSEEN, _GAIN = 0.9, 0.3, 0.5


class Shown(NamedTuple):
    """The model has read `prefix` and `source`, and written `output`."""

    prefix: str
    source: str
    output: Output


def _unseen(searcher: Searcher, shown: Shown, attention: Any) -> tuple[int, int] | None:
    """The longest run of words that got little attention, from its first content word to its last."""
    words = list(_WORD.finditer(shown.source))
    shares = overlaps([word.span() for word in words], source_ranges(searcher.tokenizer, *shown))
    peaks = (shares @ attention[:-1].T).max(1, initial=0)
    content = [
        (word, peak < _UNSEEN)
        for word, peak in zip(words, peaks, strict=True)
        if len(word[0].encode(errors="replace")) >= _SHORTEST_CONTENT_WORD
    ]
    runs = [[word for word, _ in run] for is_unseen, run in itertools.groupby(content, lambda one: one[1]) if is_unseen]
    return max(((run[0].start(), run[-1].end()) for run in runs), key=lambda run: run[1] - run[0], default=None)


def left_out(searcher: Searcher, translations: Sequence[Shown]) -> list[str]:
    """For each, the words of its source that it seems to lack, or nothing."""
    config, found = searcher.network.config, [""] * len(translations)
    short = {
        index: one
        for index, one in enumerate(translations if config.attends_to_source else ())
        if len(one.output.hypothesis.tokens) < _SHORT * (config.length_ratio or 1) * len(one.output.source_ids)
    }
    examined = dict(zip(short, searcher.examine_outputs([one.output for one in short.values()], True), strict=True))
    runs = {index: run for index, one in short.items() if (run := _unseen(searcher, one, examined[index].attention))}
    texts = [
        short[index].prefix + " ".join((short[index].source[:start] + short[index].source[end:]).split())
        for index, (start, end) in runs.items()
    ]
    shortened = [
        short[index].output._replace(source_ids=ids) for index, ids in zip(runs, searcher.encode(texts), strict=True)
    ]
    for (index, run), without in zip(runs.items(), searcher.examine_outputs(shortened, False), strict=True):
        if sum(without.log_probs) - sum(examined[index].log_probs) > _GAIN:
            found[index] = short[index].source[slice(*run)]
    return found
