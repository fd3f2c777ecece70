"""Finds the sentences of one side that are in another language than the rest, with no knowledge of either."""

import numpy as np

from .terms import Terms

_COMMONEST = 50  # terms, which every kind of text in a language has
# Of those, the share that another language may have: that of the other side, and one that only the sorting has found.
_MOST_OVERLAP, _MOST_OVERLAP_OF_GROUP = 0.2, 0.1
_FIRST_SHARE, _ROUNDS = 0.1, 6
_FEWEST_TERMS = 3  # of a sentence that is judged
_SURE, _SURE_PER_TERM = 5.0, 0.7  # the log of the odds


def _shares(terms: Terms, is_chosen: np.ndarray) -> np.ndarray:
    counts = np.bincount(terms.ids[np.repeat(is_chosen, terms.lengths)], minlength=Terms.KINDS)
    return counts / max(1, counts.sum())


def _log_odds(other: np.ndarray, own: np.ndarray, terms: Terms) -> np.ndarray:
    """A term that neither has seen often says little."""
    floor = 10 / len(terms.ids)
    return np.log((other + floor) / (own + floor)).astype(np.float32)


class LanguageModel:
    """`opposite` is the other side of the corpus, whose language is the likeliest to turn up in this one."""

    def __init__(self, terms: Terms, opposite: Terms) -> None:
        everything = np.ones(len(terms), bool)
        own = _shares(terms, everything)
        is_long = terms.lengths >= _FEWEST_TERMS
        # The sentences with the rarest words are a first guess at the foreign ones. The groups then sort themselves.
        rarity = -terms.summed(np.log(own + 1e-9)) / terms.lengths
        is_other = is_long & (rarity >= np.quantile(rarity, 1 - _FIRST_SHARE))
        for _ in range(_ROUNDS):
            own, other = _shares(terms, ~is_other), _shares(terms, is_other)
            is_other = is_long & (terms.summed(_log_odds(other, own, terms)) > _SURE)
        commonest = np.argsort(-own, kind="stable")[:_COMMONEST]
        rivals = [(_shares(opposite, everything), _MOST_OVERLAP)]
        rivals += [(other, _MOST_OVERLAP_OF_GROUP)] if 0 < is_other.mean() < 0.5 else []
        self._odds = [
            _log_odds(rival, own, terms)
            for rival, most in rivals
            if np.minimum(rival, own)[commonest].sum() < most * own[commonest].sum()
        ]

    def is_foreign(self, terms: Terms) -> np.ndarray:
        found = np.zeros(len(terms), bool)
        for odds in self._odds:
            found |= terms.summed(odds) > np.maximum(_SURE, _SURE_PER_TERM * terms.lengths)
        return found & (terms.lengths >= _FEWEST_TERMS)
