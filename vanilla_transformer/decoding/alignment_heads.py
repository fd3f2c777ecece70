"""Chooses the heads of the encoder-decoder attention that link a translation's words to the source's best.

Most heads do other work, and their mean is a poor guide. The best one usually looks at a token's source one step late,
when the decoder reads that token back (Chen et al., 2020). No links made by people are needed to find it: it is the
head that attends most to the tokens that tend to occur together with the one that is written.
"""

import itertools
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .loaded_model import LoadedModel
from .options import SearchOptions
from .result import SearchResult
from .text_search import TextSearch

_SHARES = (0.5, 0.125, 0.125, 0.125, 0.125)  # of the chosen heads, best first
_SENTENCES, _WORDS, _WORDS_IN_SENTENCE = 128, 200, 6  # of the made-up sentences
_LONGEST = 20  # tokens of their translations; a model that has learnt little would babble on


class AlignmentHead(NamedTuple):
    layer: int
    head: int
    delay: int  # 0 for the step that writes a token, and 1 for the next


def _all_heads(model: LoadedModel) -> list[AlignmentHead]:
    layers, heads = range(model.config.decoder_layers), range(getattr(model.config, "num_heads", 1))
    return [AlignmentHead(*head) for head in itertools.product(layers, heads, (0, 1))]


def _by_token(attention: np.ndarray, heads: Sequence[AlignmentHead]) -> np.ndarray:
    """(heads, target, source), with each token's row taken from the step that the head's delay names."""
    delayed = np.concatenate([attention[:, 1:], attention[:, -1:]], axis=1)
    return np.where(np.array([head.delay for head in heads])[:, None, None], delayed, attention)


def _made_up_sentences(search: TextSearch, prefix: str) -> list[str]:
    """Strings of common words. A vocabulary has the commonest first."""
    vocabulary = search.tokenizer.get_vocab()
    tokens = [token.strip(" ▁") for token in sorted(vocabulary, key=vocabulary.__getitem__)]
    words = [token for token in tokens if token.isalpha() and len(token.encode()) > 3][:_WORDS] or tokens
    generator = random.Random(0)
    return [prefix + " ".join(generator.choices(words, k=_WORDS_IN_SENTENCE)) for _ in range(_SENTENCES)]


def _associations(results: Sequence[SearchResult]) -> Iterator[np.ndarray]:
    """For each result, (target, source): Dice's coefficient of the two tokens in all the other results."""
    sides = [(set(result.tokens[:-1]), set(result.source_ids[:-1])) for result in results]
    written = Counter(token for target, _ in sides for token in target)
    read = Counter(token for _, source in sides for token in source)
    together = Counter(pair for side in sides for pair in itertools.product(*side))
    for result in results:
        pairs = itertools.product(result.tokens[:-1], result.source_ids[:-1])
        dice = [2 * (together[target, source] - 1) / (written[target] + read[source]) for target, source in pairs]
        yield np.reshape(dice, (len(result.tokens) - 1, len(result.source_ids) - 1))


def choose_heads(model: LoadedModel, prefix: str) -> list[AlignmentHead]:
    """Judges by made-up sentences. In real ones, tokens also occur together that do not translate each other."""
    search = TextSearch(
        model,
        SearchOptions(
            beam_size=1,
            keywords={"do_sample": False, "max_new_tokens": min(_LONGEST, model.config.length_ceiling or _LONGEST)},
        ),
    )
    texts = _made_up_sentences(search, prefix)
    lengths = map(len, search.encode_sources(texts))
    short = [text for text, length in zip(texts, lengths, strict=True) if length <= search.ceiling]
    results = [found[0] for found in search.best(short, 1)]

    heads = _all_heads(model)
    merits = np.zeros(len(heads))
    passes = search.examine(results, [head[:2] for head in heads])
    for (_, attention), association in zip(passes, _associations(results), strict=True):
        merits += (_by_token(attention, heads)[:, :-1, :-1] * association).sum(axis=(1, 2))
    return [heads[index] for index in np.argsort(-merits, kind="stable")[: len(_SHARES)]]


def recorded_heads(model: LoadedModel) -> list[AlignmentHead]:
    """Those of the config, if the model has them all."""
    heads = [list(head) for head in _all_heads(model)]
    recorded = model.config.alignment_heads or []
    return [AlignmentHead(*head) for head in recorded] if all(head in heads for head in recorded) else []


def mixed(attention: np.ndarray, heads: Sequence[AlignmentHead]) -> np.ndarray:
    """Turns the attention of the chosen heads into one matrix: what each target token owes to each source token."""
    shares = [*_SHARES, *[0.0] * len(heads)][: len(heads)]
    return np.average(_by_token(attention, heads), axis=0, weights=shares)
