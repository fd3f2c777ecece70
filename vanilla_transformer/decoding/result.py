"""One translation of one sentence, as the model sees it."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class SearchResult:
    text: str
    source_ids: list[int]
    # Without the start token. There is no end token either if the length bound stopped the search.
    tokens: list[int]
    log_probability: float = 0.0
    # What the search ranked by: the log-probability over the length penalty, or the log of a sample's agreement.
    score: float = 0.0
    # The last two take a forced pass, and are None until `TextSearch.examine` has made one.
    token_log_probs: list[float] | None = None
    # (tokens, source_ids), the mean of all layers and heads. Row t is the step that writes token t.
    attention: np.ndarray | None = None
