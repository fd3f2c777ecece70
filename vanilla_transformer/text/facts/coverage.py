"""Notices the words that a translation has left out.

Attention nominates them: no token of the translation looked at them much. The model confirms it, if it finds the
translation likelier from a source without them. Each look costs a third of a search, so only a translation that is
shorter than usual gets any.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import regex

from ...decoding.result import SearchResult
from ...decoding.text_search import TextSearch
from ...io.languages import LETTER, UNSPACED
from ..restore.alignment import overlaps, source_ranges

_WORD = regex.compile(rf"{LETTER}+(?:-{LETTER}+)*['’]?|{UNSPACED}+")
_SHORTEST_CONTENT_WORD = 4
# Chosen on model-labelled validation sentences, for the most omissions found in a fifth more time.
_SHORT, _SHORT_IF_DOUBTFUL = 0.78, 0.9  # of the usual length
_DOUBTFUL, _GAIN = -0.5, 0.3  # log probabilities: of the mean token, and gained by the whole translation
_LITTLE_SEEN, _UNSEEN = 0.4, 0.2  # the most attention from any one token
_SUSPECTS = 2


class Shown(NamedTuple):
    """The model has read `prefix` and `source`, and written `output`."""

    prefix: str
    source: str
    output: SearchResult


def _is_short(shown: Shown, usual_ratio: float) -> bool:
    output = shown.output
    share = _SHORT_IF_DOUBTFUL if output.log_probability < _DOUBTFUL * len(output.tokens) else _SHORT
    return _size(shown.output.text) < share * usual_ratio * _size(shown.source)


def _size(text: str) -> int:
    """Bytes differ less between scripts than characters do."""
    return len(text.encode(errors="replace"))


def _suspects(search: TextSearch, shown: Shown, attention: Any) -> set[tuple[int, int]]:
    """The content words that got the least attention for their length, each with its unseen neighbours."""
    spans = [word.span() for word in _WORD.finditer(shown.source) if _size(word[0]) >= _SHORTEST_CONTENT_WORD]
    peaks = (overlaps(spans, source_ranges(search.tokenizer, *shown)) @ attention[:-1].T).max(1, initial=0)
    found = set()
    for index in sorted(range(len(spans)), key=lambda i: peaks[i] / (spans[i][1] - spans[i][0]))[:_SUSPECTS]:
        first = last = index
        while first and peaks[first - 1] < _UNSEEN:
            first -= 1
        while last + 1 < len(spans) and peaks[last + 1] < _UNSEEN:
            last += 1
        if peaks[first : last + 1].min() < _LITTLE_SEEN:
            found.add((spans[first][0], spans[last][1]))
    return found


def left_out(search: TextSearch, translations: Sequence[Shown]) -> list[str]:
    """For each, the words of its source that it seems to lack, or nothing."""
    config = search.model.config
    short = {
        index: one
        for index, one in enumerate(translations)
        if config.attends_to_source and _is_short(one, config.length_ratio or 1)
    }
    examined = dict(zip(short, search.examine([one.output for one in short.values()], True), strict=True))
    trials = [
        (index, one.source[start:end], one.prefix + " ".join((one.source[:start] + one.source[end:]).split()))
        for index, one in short.items()
        for start, end in sorted(_suspects(search, one, examined[index].attention))
    ]
    sources = search.encode_sources([text for _, _, text in trials])
    shortened = [replace(short[index].output, source_ids=ids) for (index, *_), ids in zip(trials, sources, strict=True)]
    found = [(_GAIN, "")] * len(translations)
    for (index, words, _), without in zip(trials, search.examine(shortened, False), strict=True):
        gain = sum(without.token_log_probs or ()) - sum(examined[index].token_log_probs or ())
        found[index] = max(found[index], (gain, words))
    return [words for _, words in found]
