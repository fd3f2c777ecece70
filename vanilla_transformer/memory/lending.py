"""Tells whether a near match has lent a translation what only the match says, such as its name or its negation.

The model itself is the judge, so this needs no knowledge of a language. The translation is scored once with the
sentence as its source, and once with the match's source. If it has taken over the difference, the latter fits too well.
"""

from collections.abc import Sequence

import numpy as np

from ..decoding.result import SearchResult
from ..decoding.text_search import TextSearch

_LEAST_SHARE, _SLACK = 0.5, 0.5  # of the preference for its own source that the model's plain translation shows
_ENOUGH = 5.0  # a preference that always suffices
_MOST_BORROWED = 2.5  # by which the match's source may raise the log-probability of one token
Rivals = Sequence[list[int]]  # the sources of a sentence's near matches


def preferences(search: TextSearch, results: Sequence[SearchResult], rivals: Sequence[Rivals]) -> list[np.ndarray]:
    """For each result, (rivals, tokens): by how much the log-probability is higher with its own source."""
    passes = search.examine(
        [
            SearchResult("", source, result.tokens)
            for result, own in zip(results, rivals, strict=True)
            for source in (result.source_ids, *own)
        ]
    )
    return [np.array(next(passes)[0]) - [next(passes)[0] for _ in own] for own in rivals]


def has_borrowed(found: np.ndarray, plain: np.ndarray) -> bool:
    """Takes the `preferences` of a translation with votes, and of the one without."""
    ignores_difference = found.sum(1) < (_LEAST_SHARE * plain.sum(1)).clip(max=_ENOUGH) - _SLACK
    return bool((ignores_difference | (found.min(1) < plain.min(1).clip(max=0) - _MOST_BORROWED)).any())
