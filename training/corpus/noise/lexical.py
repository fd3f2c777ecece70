"""Scores how well the words of one sentence explain those of another, by IBM Model 1 (Brown et al., 1993)."""

from typing import NamedTuple

import numpy as np

from .terms import Terms

_TABLE_BITS = 23  # pairs of terms are hashed into a table of this size
_SMOOTHING = 1.0  # as if each term had been seen so often with the usual words of the other side
_UNEXPLAINED = 0.15  # the share of words that come from no word of the other side
_ROUNDS, _BATCH = 3, 1000


class _Grid(NamedTuple):
    """A row for each explained term, with a cell for each given term of its pair."""

    slots: np.ndarray  # of the cells, in the table
    columns: np.ndarray  # of the cells, among the given terms
    widths: np.ndarray  # of the rows
    starts: np.ndarray

    @classmethod
    def of(cls, given: Terms, explained: Terms) -> "_Grid":
        widths = np.repeat(given.lengths, explained.lengths)
        starts = np.cumsum(widths) - widths
        shifts = (np.repeat(given.starts, explained.lengths) - starts).astype(np.int32)
        columns = np.arange(widths.sum(), dtype=np.int32) + np.repeat(shifts, widths)
        mixed = (given.ids * np.uint32(0x9E3779B1))[columns] ^ np.repeat(explained.ids * np.uint32(0x85EBCA77), widths)
        return cls(mixed >> (32 - _TABLE_BITS), columns, widths, starts)


class WordModel:
    """Learns from the corpus itself, noise and all. It cannot judge a pair that it has learnt from."""

    def __init__(self, given: Terms, explained: Terms) -> None:
        counts = np.bincount(explained.ids, minlength=Terms.KINDS) + 0.5
        self._usual = (counts / len(explained.ids)).astype(np.float32)
        self._together, self._totals = np.zeros(2**_TABLE_BITS, np.float32), np.zeros(Terms.KINDS, np.float32)
        for _ in range(_ROUNDS):
            together, totals = np.zeros_like(self._together), np.zeros_like(self._totals)
            for start in range(0, len(given), _BATCH):
                rows = np.arange(start, min(start + _BATCH, len(given)))
                own = given.take(rows)
                grid, ratios = self._ratios(own, explained.take(rows))
                shares = ratios / np.repeat(np.add.reduceat(ratios, grid.starts), grid.widths)
                np.add.at(together, grid.slots, shares)
                np.add.at(totals, own.ids[grid.columns], shares)
            self._together, self._totals = together, totals

    def _ratios(self, given: Terms, explained: Terms) -> tuple[_Grid, np.ndarray]:
        """For each cell, how much likelier its given term makes its explained one."""
        grid = _Grid.of(given, explained)
        totals = self._totals[given.ids][grid.columns]
        together = np.minimum(self._together[grid.slots], totals)  # more is a clash in the table
        usual = np.repeat(self._usual[explained.ids], grid.widths)
        return grid, (together / usual + _SMOOTHING) / (totals + _SMOOTHING)

    def score(self, given: Terms, explained: Terms) -> np.ndarray:
        """For each pair, the log of how much likelier its given side makes the other."""
        grid, ratios = self._ratios(given, explained)
        by_term = np.log(_UNEXPLAINED + (1 - _UNEXPLAINED) * np.add.reduceat(ratios, grid.starts) / grid.widths)
        return np.add.reduceat(by_term, explained.starts)
