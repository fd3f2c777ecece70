"""Turns the pairs that are similar to a sentence into its datastore (compare SK-MT; Dai et al., 2023).

The model reads each pair as if it had written that translation. Each state on the way becomes an entry, which votes for
the token that came next whenever the search is in a similar state.
"""

import functools
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import regex

from ..decoding.text_search import TextSearch
from ..engine.datastore import ABSTAINS, Datastore
from ..io.pairs import Pair
from ..io.vocabulary import Tokenizer, target_vocabulary
from .match import Match

_MOST_TOKENS = 400  # of a side
# The log of a vote's weight: in the very same state, for each share of its source that matches, and what it loses in a
# state that is no nearer than any other. They were chosen on laws-fr-en/valid.
_STRENGTH, _SIMILARITY, _SHARPNESS = 5.0, 2.0, 20.0
_HESITANCY = 2.0  # by which that log is lower for the end token, and for an entry that abstains
_LITERAL = regex.compile(r"(?!▁)[\d%&@#*_\\{}\p{S}]")  # figures, markup and placeholders are left to the model


class Example(NamedTuple):
    """A pair as the model has read it. The arrays have a row for each token of its target."""

    source_ids: list[int]
    states: np.ndarray  # of length 1
    votes: np.ndarray  # the token, or ABSTAINS
    biases: np.ndarray
    names: dict[int, str]  # by their place, the tokens that start a name which its source has too

    def for_sentence(self, sentence: str) -> "Example":
        """The entries for a name that the sentence lacks abstain."""
        votes = self.votes.copy()
        votes[[place for place, name in self.names.items() if name not in sentence]] = ABSTAINS
        return self._replace(votes=votes)


@functools.lru_cache(maxsize=4)
def _votes(tokenizer: Tokenizer) -> np.ndarray:
    """For each token, what its entries vote for."""
    vocabulary = target_vocabulary(tokenizer)
    votes = np.full(max(vocabulary.values()) + 1, ABSTAINS, np.int32)
    words = [index for token, index in vocabulary.items() if not _LITERAL.search(token)]
    votes[words], votes[tokenizer.eos_token_id] = words, tokenizer.eos_token_id
    return votes


@functools.lru_cache(maxsize=4)
def _capitalised(tokenizer: Tokenizer) -> dict[int, str]:
    pieces = {index: token.lstrip(" ▁") for token, index in target_vocabulary(tokenizer).items()}
    return {index: piece for index, piece in pieces.items() if piece[:1].isupper()}


def read_examples(pairs: Iterable[Pair], search: TextSearch) -> dict[Pair, Example]:
    """A pair that is too long for the model is left out."""
    pairs, limit = list(dict.fromkeys(pairs)), min(search.ceiling, _MOST_TOKENS)
    sources = search.encode_sources([pair.source for pair in pairs])
    targets = search.encode_targets([pair.target for pair in pairs])
    rows = [row for row in range(len(pairs)) if max(len(sources[row]), len(targets[row])) <= limit]
    examples, all_votes, capitalised = {}, _votes(search.tokenizer), _capitalised(search.tokenizer)
    found = search.states([sources[row] for row in rows], [targets[row] for row in rows])
    for row, states in zip(rows, found, strict=True):
        states /= np.sqrt(np.einsum("ij,ij->i", states, states))[:, None] + 1e-12
        votes = all_votes[targets[row]]
        biases = np.where(votes == ABSTAINS, np.float32(-_HESITANCY), np.float32(0))
        biases[-1] = -_HESITANCY
        pieces = {place: capitalised[token] for place, token in enumerate(targets[row]) if token in capitalised}
        names = {place: piece for place, piece in pieces.items() if piece in pairs[row].source}
        examples[pairs[row]] = Example(sources[row], states, votes, biases, names)
    return examples


def datastore(examples: Mapping[Match, Example]) -> Datastore:
    states = np.concatenate([example.states for example in examples.values()])
    biases = np.concatenate([example.biases + _SIMILARITY * match.similarity for match, example in examples.items()])
    # In some models all states point nearly the same way. So distances count against the mean one among the entries.
    sharpness = _SHARPNESS / max(0.05, 1 - float(np.square(states.mean(0)).sum()))
    votes = np.concatenate([example.votes for example in examples.values()])
    return Datastore(states * sharpness, biases + (_STRENGTH - sharpness), votes)
