"""What a translation memory adds to the search for one sentence (kNN-MT; Khandelwal et al., 2021)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

ABSTAINS = -1  # an entry with this in place of a token adds its weight to the model's


class Datastore(NamedTuple):
    """Each entry votes for its token, with the weight `exp(key @ state + bias)`. The model's own weight is 1.

    The state is what the output layer reads, scaled to length 1. The next token's probability is the weighted mean of
    the votes and the model's prediction. No entry votes for a token that the search forbids.
    """

    keys: np.ndarray  # (entries, d_model), float32
    biases: np.ndarray  # float32
    tokens: np.ndarray  # int32

    def weakened(self, by: float) -> "Datastore":
        """The log of every weight is lower by so much."""
        return self._replace(biases=self.biases - by)


# One for each source, or none at all.
Datastores = Sequence[Datastore | None]
