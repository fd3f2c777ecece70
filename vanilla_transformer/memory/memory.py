"""The memory of one direction: the user's corpora, and the pairs that were added since."""

import threading
from collections.abc import Callable, Sequence

from ..io.pairs import Pair
from .index import Index
from .match import NEAR, Match
from .negation import differ_in_negation
from .retrieval import similar_pairs
from .words import words_of

_LEAST_COVERAGE, _BY_CHANCE = 0.21, 20  # a sentence of a few words needs more, since any memory may have those


class Memory:
    """`load` gives the corpora's indexes when they are first needed. The caller may append to `added` at any time."""

    def __init__(
        self, load: Callable[[], list[Index]] | None, added: Sequence[Pair], source_lang: str | None = None
    ) -> None:
        self._load, self._added, self.source_lang, self._lock = load, added, source_lang, threading.Lock()
        self._stored: list[Index] | None = None
        self._recent: list[tuple[int, Index]] = []  # each with the place in `added` where its pairs start
        self._indexed = 0

    def __bool__(self) -> bool:
        return bool(self._load or self._added)

    def indexes(self) -> list[Index]:
        """The oldest comes first."""
        with self._lock:
            if self._stored is None:
                self._stored = self._load() if self._load else []
            start, end = self._indexed, len(self._added)
            if start < end:
                # Each index is larger than the next, so there are few, and a pair is seldom indexed again.
                while self._recent and start - self._recent[-1][0] <= end - start:
                    start, _ = self._recent.pop()
                self._recent.append((start, Index.of(self._added[start:end])))
                self._indexed = end
            return [*self._stored, *(index for _, index in self._recent)]

    def exact(self, source: str) -> Match | None:
        """Of several translations, the last counts."""
        pair = next(filter(None, (index.exact(source) for index in reversed(self.indexes()))), None)
        return pair and Match(pair.source, pair.target, similarity=1.0, exact=True)

    def similar(self, source: str) -> list[Match]:
        """The most similar comes first. A memory about other things gives none, since they would mislead."""
        from rapidfuzz.distance import Levenshtein

        indexes, words = self.indexes(), words_of(source)
        pairs, coverage = similar_pairs(indexes, words)
        if indexes[1:]:  # a later translation replaces an earlier one
            pairs = list(dict.fromkeys(Pair(*(self.exact(pair.source) or pair)[:2]) for pair in pairs))
        matches = [Match(*pair, Levenshtein.normalized_similarity(words, words_of(pair.source))) for pair in pairs]
        is_related = coverage * len(words) / (len(words) + _BY_CHANCE) >= _LEAST_COVERAGE
        if not is_related and all(match.similarity < NEAR for match in matches):
            return []
        agreeing = (
            match
            for match in matches
            if not differ_in_negation(source, match.source, self.source_lang, match.similarity >= NEAR)
        )
        return sorted(agreeing, key=lambda match: -match.similarity)
