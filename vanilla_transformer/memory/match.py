"""What users are told about the pairs that a memory has used."""

from typing import NamedTuple

NEAR = 0.6  # from this similarity on, a match can draw the search along its whole translation


class Match(NamedTuple):
    """A pair of the memory that served. `similarity` is the share of words that need no edit, from 0 to 1.

    With `exact`, its target is the translation, and the model was not asked.
    """

    source: str
    target: str
    similarity: float
    exact: bool = False
