"""What the native engine, torch and an ensemble all do. They see token ids, and never text."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from ..engine.datastore import Datastores
from ..engine.engine import Heads, Rows
from ..model.beam import Beam, Hypothesis, SearchSettings
from ..model.request import Request

# Makes one sentence's beam, from its length bound and the settings of the search.
BeamFactory = Callable[[int, SearchSettings], Beam]


class Decoder(Protocol):
    """Where a source has one of the `stores`, that votes on each token."""

    def search(
        self, sources: Rows, request: Request, batch_size: int, stores: Datastores = ()
    ) -> list[list[Hypothesis]]:
        """Gives the best hypotheses of each source, best first."""

    def search_with(
        self, sources: Rows, request: Request, factories: Sequence[BeamFactory], stores: Datastores = ()
    ) -> list[list[Hypothesis]]:
        """Searches one batch, in which each sentence has a beam that proposes its own extensions."""

    def examine(
        self, sources: Rows, targets: Rows, settings: SearchSettings | None, heads: Heads, stores: Datastores = ()
    ) -> list[tuple[list[float], np.ndarray]]:
        """Gives the log-probability of each token of the targets, and the attention of `heads` to the source.

        That is (heads, target, source), where row t is the step that writes token t. With the `settings` of a search,
        the probabilities are those that it saw.
        """

    def states(self, sources: Rows, targets: Rows, settings: SearchSettings) -> list[np.ndarray]:
        """Gives what the output layer reads before each token of the targets: (target, d_model)."""
