"""What the native engine, torch and an ensemble all do. They see token ids, and never text."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from ..model.beam import Beam, Hypothesis, SearchSettings
from ..model.request import Request

Rows = Sequence[Sequence[int]]
# Makes one sentence's beam, from its length bound and the settings of the search.
BeamFactory = Callable[[int, SearchSettings], Beam]


class Decoder(Protocol):
    def search(self, sources: Rows, request: Request, batch_size: int) -> list[list[Hypothesis]]:
        """Gives the best hypotheses of each source, best first."""

    def search_with(self, sources: Rows, request: Request, factories: Sequence[BeamFactory]) -> list[list[Hypothesis]]:
        """Searches one batch, in which each sentence has a beam that proposes its own extensions."""

    def examine(
        self, sources: Rows, targets: Rows, settings: SearchSettings | None, attend: bool
    ) -> list[tuple[list[float], np.ndarray | None]]:
        """Gives the log-probability of each token of the targets and, with `attend`, their attention to the source.

        With the `settings` of a search, the probabilities are those that it saw.
        """
