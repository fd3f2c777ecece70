"""Finds the pairs of a corpus that are no translations of each other. It learns from the corpus alone."""

import enum
import zlib
from collections.abc import Iterable, Sequence

import numpy as np
import regex
from numpy.lib.stride_tricks import sliding_window_view

from vanilla_transformer.io.pairs import Pair
from vanilla_transformer.machine.processors import usable_cores

from ..overlap import normalised
from ..threads import batched, mapped_ahead
from .foreign import LanguageModel
from .lexical import WordModel
from .terms import Terms

_FOLDS, _BATCH, _MOST_THREADS = 3, 2000, 4
_BLOCK = 9  # pairs; most of so many neighbours must look misaligned for all to count as a block
_SHORT, _FAR_TOO_SHORT = 2.0, 7.0  # standard deviations
_FEW_LOST_STOPS = 0.08  # of the pairs of a fitting length, in a corpus where a lost stop says something
_STOP = regex.compile(r"(?r)[\p{Sentence_Terminal}།…]\p{P}*\s*")


class Noise(enum.IntEnum):
    NONE = 0
    COPY = 1
    FOREIGN = 2
    CUT_OFF = 3
    MISALIGNED = 4


REASONS = {
    Noise.COPY: "a copy of its source",
    Noise.FOREIGN: "a side in another language",
    Noise.CUT_OFF: "a side is cut off",
    Noise.MISALIGNED: "misaligned",
}


def is_copy(pair: Pair) -> bool:
    """A name or a figure may well be the same on both sides."""
    is_alike = abs(len(pair.source) - len(pair.target)) < 5 and normalised(pair.source) == normalised(pair.target)
    return is_alike and sum(word.isalpha() and not word[0].isupper() for word in pair.source.split()) > 1


class _Batch:
    """All that is looked at in some pairs."""

    def __init__(self, pairs: Sequence[Pair]) -> None:
        sides = list(zip(*pairs, strict=True))
        self.source, self.target = map(Terms.of, sides)
        self.lengths = np.array([list(map(len, side)) for side in sides], float)  # (2, pairs)
        self.has_stop = np.array([[bool(_STOP.match(text)) for text in side] for side in sides])
        self.is_copy = np.array(list(map(is_copy, pairs)))
        self.folds = np.array([zlib.crc32(text.encode()) % _FOLDS for text in sides[0]])


class Detector:
    """`sample` is a random one, of different pairs."""

    def __init__(self, sample: Sequence[Pair]) -> None:
        batch = _Batch(sample)
        source, target = (side.take(np.flatnonzero(~batch.is_copy)) for side in (batch.source, batch.target))
        self._languages = LanguageModel(source, target), LanguageModel(target, source)
        is_usable = self._plain_noise(batch) == Noise.NONE

        # A model remembers the pairs that it has learnt from, so each judges only the fold that it has not seen.
        self._models = []
        for fold in range(_FOLDS):
            rows = np.flatnonzero(is_usable & (batch.folds != fold))
            source, target = batch.source.take(rows), batch.target.take(rows)
            self._models.append((WordModel(source, target), WordModel(target, source)))
        scores, by_chance = self._scores(batch), self._scores(batch, shuffled=True)
        self._limit, self._block_limit = _limits(scores[is_usable], by_chance[is_usable])

        self.sides_are_related = self._block_limit > -np.inf

        is_good = is_usable & (scores > self._limit)
        self._ratio = np.median(batch.lengths[1, is_good] / batch.lengths[0, is_good])
        self._spread = max(1.48 * np.median(np.abs(self._surplus(batch)[is_good])), 0.3)
        fits = is_good & (np.abs(self._surplus(batch)) <= self._spread)
        self._trusts_stops = np.not_equal(*batch.has_stop)[fits].mean() < _FEW_LOST_STOPS

    def _plain_noise(self, batch: _Batch) -> np.ndarray:
        is_foreign = self._languages[0].is_foreign(batch.source) | self._languages[1].is_foreign(batch.target)
        return np.select([batch.is_copy, is_foreign], [Noise.COPY, Noise.FOREIGN], Noise.NONE)

    def _scores(self, batch: _Batch, shuffled: bool = False) -> np.ndarray:
        """High for translations. With `shuffled`, each source gets another's target."""
        scores = np.zeros(len(batch.folds), np.float32)
        for fold, (forward, backward) in enumerate(self._models):
            own = np.flatnonzero(batch.folds == fold)
            for rows in np.array_split(own, -(-len(own) // _BATCH)) if len(own) else ():
                source, target = batch.source.take(rows), batch.target.take(np.roll(rows, int(shuffled)))
                total = forward.score(source, target) + backward.score(target, source)
                scores[rows] = total / np.sqrt(source.lengths + target.lengths)
        return scores

    def _surplus(self, batch: _Batch) -> np.ndarray:
        """Of the target's length over the expected one, with one spread at any length (Gale and Church, 1993)."""
        expected, found = batch.lengths[0] * self._ratio, batch.lengths[1]
        return (found - expected) / np.sqrt(found + expected + 1)

    def _is_cut_off(self, batch: _Batch) -> np.ndarray:
        surplus = self._surplus(batch) / self._spread
        lost_stop = np.where(surplus < 0, np.greater(*batch.has_stop), np.less(*batch.has_stop)) & self._trusts_stops
        return np.abs(surplus) > np.where(lost_stop, _SHORT, _FAR_TOO_SHORT)

    def _judge_alone(self, pairs: Sequence[Pair]) -> tuple[np.ndarray, np.ndarray]:
        """Gives the `Noise` of each pair, and whether it would count as misaligned among others like it."""
        batch = _Batch(pairs)
        plain, scores = self._plain_noise(batch), self._scores(batch)
        conditions = [plain != Noise.NONE, scores <= self._limit, self._is_cut_off(batch)]
        noise = np.select(conditions, [plain, Noise.MISALIGNED, Noise.CUT_OFF]).astype(np.uint8)
        return noise, (scores <= self._block_limit) & (plain == Noise.NONE)

    def judge(self, pairs: Iterable[Pair]) -> np.ndarray:
        """Gives the `Noise` of each pair. They come in their corpus's order, since a shifted file has it in blocks."""
        judged = mapped_ahead(self._judge_alone, batched(pairs, _FOLDS * _BATCH), min(usable_cores(), _MOST_THREADS))
        noise, is_doubtful = map(np.concatenate, zip(*judged, strict=True))
        doubtful_neighbours = sliding_window_view(np.pad(is_doubtful, _BLOCK // 2), _BLOCK).sum(1, dtype=np.uint8)
        noise[is_doubtful & (doubtful_neighbours > 2 * _BLOCK // 3)] = Noise.MISALIGNED
        return noise


def _limits(scores: np.ndarray, by_chance: np.ndarray) -> tuple[float, float]:
    """The scores up to which a pair is more likely misaligned than not: alone, and among others like it.

    Misaligned pairs score as shuffled ones do, and few good pairs are in the lower half of those.
    That gives their share.
    """
    scores, by_chance = np.sort(scores), np.sort(by_chance)
    if np.median(scores) <= np.quantile(by_chance, 0.9):  # the words say too little
        return -np.inf, -np.inf
    share = 2 * np.mean(scores <= np.median(by_chance))
    misaligned = share * np.searchsorted(by_chance, scores, "right") / len(by_chance)
    gains = 2 * misaligned - np.arange(1, len(scores) + 1) / len(scores)  # of dropping all up to each score
    limit = float(scores[gains.argmax()]) if gains.max() > 0 else -np.inf
    return limit, max(limit, float(np.median(scores) + np.median(by_chance)) / 2)
