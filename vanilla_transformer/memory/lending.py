"""Keeps a near match from lending a sentence what only the match says, such as its name or its negation.

The model itself is the judge, so this needs no knowledge of a language. The translation is scored once with the
sentence as its source, and once with the match's source. If it has taken over the difference, the latter fits too well.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from ..decoding.result import SearchResult
from ..decoding.text_search import TextSearch
from ..engine.datastore import Datastore

_WEAKER = (2.5, 5.0)  # by which the log of each vote falls in the further searches; the last has no votes at all
_LEAST_SHARE, _SLACK = 0.5, 0.5  # of the preference for its own source that the model's plain translation shows
_ENOUGH = 5.0  # a preference that always suffices
_MOST_BORROWED = 2.5  # by which the match's source may raise the log-probability of one token
Rivals = Sequence[list[int]]  # the sources of a sentence's near matches


def _preferences(search: TextSearch, results: Sequence[SearchResult], rivals: Sequence[Rivals]) -> list[np.ndarray]:
    """For each result, (rivals, tokens): by how much the log-probability is higher with its own source."""
    passes = search.examine(
        [
            SearchResult("", source, result.tokens)
            for result, own in zip(results, rivals, strict=True)
            for source in (result.source_ids, *own)
        ]
    )
    return [np.array(next(passes)[0]) - [next(passes)[0] for _ in own] for own in rivals]


def _has_borrowed(found: np.ndarray, plain: np.ndarray) -> bool:
    ignores_difference = found.sum(1) < (_LEAST_SHARE * plain.sum(1)).clip(max=_ENOUGH) - _SLACK
    return bool((ignores_difference | (found.min(1) < plain.min(1).clip(max=0) - _MOST_BORROWED)).any())


def best_without_lending(
    search: TextSearch,
    texts: Sequence[str],
    count: int,
    stores: Sequence[Datastore | None],
    rivals: Mapping[int, Rivals],
) -> list[list[SearchResult]]:
    """Like `search.best`. `rivals` are by the place of their text. Where one has lent something, votes are weakened."""
    places = list(rivals)
    found = search.best([*texts, *(texts[place] for place in places)], count, [*stores, *[None] * len(places)])
    found, plain = found[: len(texts)], dict(zip(places, found[len(texts) :], strict=True))
    preferences = _preferences(search, [plain[place][0] for place in places], list(rivals.values()))
    usual = dict(zip(places, preferences, strict=True))

    def cleared(candidates: Mapping[int, list[SearchResult]]) -> dict[int, list[SearchResult]]:
        """Keeps those that have borrowed nothing, wherever the best is one."""
        flat = [(place, result) for place, results in candidates.items() for result in results]
        judged = _preferences(search, [result for _, result in flat], [rivals[place] for place, _ in flat])
        fair = {
            result for (place, result), own in zip(flat, judged, strict=True) if not _has_borrowed(own, usual[place])
        }
        return {place: list(filter(fair.__contains__, own)) for place, own in candidates.items() if own[0] in fair}

    accepted = cleared({place: found[place] for place in places})
    for by in _WEAKER:
        failed = {place: store for place in places if place not in accepted and (store := stores[place])}
        weaker = [store.weakened(by) for store in failed.values()]
        accepted |= cleared(
            dict(zip(failed, search.best([texts[place] for place in failed], count, weaker), strict=True))
        )
    return [accepted.get(place) or plain.get(place) or own for place, own in enumerate(found)]
