"""One translation of one sentence, as the model sees it."""

from dataclasses import dataclass

from ..engine.datastore import Datastore


@dataclass(frozen=True, eq=False)
class SearchResult:
    text: str
    source_ids: list[int]
    # Without the start token. There is no end token either if the length bound stopped the search.
    tokens: list[int]
    log_probability: float = 0.0
    # What the search ranked by: the log-probability over the length penalty, or the log of a sample's agreement.
    score: float = 0.0
    # What voted in the search, if a translation memory did.
    datastore: Datastore | None = None
