"""How far a corpus is from its validation set, which stands for the text that the user will translate."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import fmean, quantiles

from vanilla_transformer.io.pairs import Pair

from .lexicon import WORD

FEWEST_SENTENCES, _FEWEST_WORDS = 300, 1000
_STEM = 5  # letters
_BACKOFF = 0.1  # the share of the corpus in the validation set's model, which has not seen every sequence
_MARGIN = 0.6  # nats for each byte, below the likest fifth of the corpus


def _trigrams(text: str) -> list[bytes]:
    """Of bytes, which are as telling in any script."""
    data = f"  {text.lower()} ".encode()
    return [data[start : start + 3] for start in range(len(data) - 2)]


def unknown_share(corpus: Sequence[Pair], validation: Sequence[Pair]) -> float:
    """Of the validation set's source words, those whose start the corpus never has. 0 if they are too few to tell."""
    known, wanted = (
        [word[:_STEM] for source, _ in pairs for word in WORD.findall(source.lower()) if word.isalpha()]
        for pairs in (corpus, validation)
    )
    stems = set(known)
    return fmean(stem not in stems for stem in wanted) if len(wanted) >= _FEWEST_WORDS else 0.0


class DomainModel:
    """Finds the targets that are unlike the validation set's, as in another spelling (Moore and Lewis, 2010)."""

    def __init__(self, corpus: Sequence[str], validation: Sequence[str]) -> None:
        ours, wanted = (Counter(gram for text in texts for gram in _trigrams(text)) for texts in (corpus, validation))
        scale = (1 - _BACKOFF) * ours.total() / wanted.total()
        self._odds = {gram: math.log(scale * wanted[gram] / count + _BACKOFF) for gram, count in ours.items()}
        self._least = quantiles(map(self._of, corpus), n=5)[-1] - _MARGIN

    def _of(self, text: str) -> float:
        return fmean(self._odds.get(gram, 0.0) for gram in _trigrams(text))

    def is_unlike(self, text: str) -> bool:
        return self._of(text) < self._least
