"""Guesses which words translate which, from the encoder-decoder attention. The guess is approximate."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import regex

from ...decoding.result import SearchResult
from ...decoding.text_search import TextSearch
from ...io.languages import BYTE_TOKEN, LETTER
from ...io.vocabulary import Tokenizer, source_tokens

Range = tuple[int, int]
# A tag may part "l'" from "eau" in a source, but is never put inside "don't" or "3.5" in a translation.
_SOURCE_UNIT = regex.compile(rf"{LETTER}+|(?!\s)\X")
_TARGET_UNIT = regex.compile(rf"{LETTER}+(?:(?:['’-]|(?<=\d)[.,:](?=\d)){LETTER}+)*|(?!\s)\X")
# Heads with nothing to look at rest on punctuation.
_WORD_TO_PUNCTUATION = 0.05


class Affinity(NamedTuple):
    """`weights[t, s]` says how much unit t of a translation owes to unit s of its source; each row sums to 1."""

    source_units: list[Range]
    target_units: list[Range]
    weights: np.ndarray


def token_ranges(tokenizer: Tokenizer, ids: Sequence[int], text: str, is_source: bool = False) -> list[Range]:
    """Where each token is in `text`. One that is not, such as the end token, gets an empty range.

    Marian's tokenizer gives no offsets, and no tokenizer gives them for the tokens of a search.
    """
    ranges, position, pending_bytes = [], 0, 0
    special = set(tokenizer.all_special_ids)
    pieces = source_tokens(tokenizer, ids) if is_source else tokenizer.convert_ids_to_tokens(list(ids))
    for token, piece in zip(ids, pieces, strict=True):
        piece = "" if token in special else piece.replace("▁", " ").strip()
        while piece and text[position : position + 1].isspace() and not BYTE_TOKEN.fullmatch(piece):
            position += 1
        start = end = position
        if BYTE_TOKEN.fullmatch(piece) and position < len(text):
            end, pending_bytes = position + 1, pending_bytes + 1
            if pending_bytes >= len(text[position].encode(errors="replace")):
                position, pending_bytes = end, 0
        elif piece and (found := text.find(piece, position, position + len(piece) + 8)) >= 0:
            start, end = found, found + len(piece)
            position = end
        ranges.append((start, end))
    return ranges


def overlaps(units: Sequence[Range], tokens: Sequence[Range]) -> np.ndarray:
    """(units, tokens): 1 where they share a character."""
    unit, token = np.array(units).reshape(-1, 1, 2), np.array(tokens).reshape(1, -1, 2)
    return (np.minimum(unit[..., 1], token[..., 1]) > np.maximum(unit[..., 0], token[..., 0])).astype(float)


def affinity(tokenizer: Tokenizer, prefix: str, source: str, output: SearchResult) -> Affinity:
    """`output` must have been examined for its attention."""
    assert output.attention is not None
    target, read = output.text, source_ranges(tokenizer, prefix, source, output)
    target_ranges = token_ranges(tokenizer, output.tokens, target)
    source_units = [match.span() for match in _SOURCE_UNIT.finditer(source)]
    target_units = [match.span() for match in _TARGET_UNIT.finditer(target)]
    weights = overlaps(target_units, target_ranges) @ output.attention @ overlaps(source_units, read).T
    source_is_word = np.array([source[start].isalnum() for start, _ in source_units], dtype=bool)
    target_is_word = np.array([target[start].isalnum() for start, _ in target_units], dtype=bool)
    weights = (weights + 1e-9) * np.where(target_is_word[:, None] == source_is_word, 1, _WORD_TO_PUNCTUATION)
    weights = (weights / weights.sum(1, keepdims=True)) ** 2
    # An article looks ahead to its noun. Letting target words compete for source words sends it back to its own.
    weights /= weights.sum(0, keepdims=True)
    weights /= weights.sum(1, keepdims=True)
    return Affinity(source_units, target_units, weights)


def source_ranges(tokenizer: Tokenizer, prefix: str, source: str, output: SearchResult) -> list[Range]:
    """Where in `source` the tokens are that led to `output`. The model has read `prefix` before it."""
    ranges = token_ranges(tokenizer, output.source_ids, prefix + source, is_source=True)
    return [(start - len(prefix), end - len(prefix)) for start, end in ranges]


def affinities(search: TextSearch, tasks: Sequence[tuple[str, str, SearchResult]]) -> Iterator[Affinity]:
    outputs = search.examine([output for *_, output in tasks], attend=True)
    for (prefix, source, _), examined in zip(tasks, outputs, strict=True):
        yield affinity(search.tokenizer, prefix, source, examined)


def best_run(gains: np.ndarray, allowed: Sequence[int]) -> tuple[int, int] | None:
    """The start and end of the neighbours among `allowed`, which rise, whose gains add up to most."""
    best, run, total, start = -np.inf, None, 0.0, 0
    for before, unit in itertools.pairwise([-2, *allowed]):
        if total <= 0 or before != unit - 1:
            total, start = 0.0, unit
        if (total := total + gains[unit]) > best:
            best, run = total, (start, unit + 1)
    return run


def word_links(source: str, target: str, links: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """Links between characters, as links between the words of `str.split`, counted from 0."""
    starts = [[match.start() for match in regex.finditer(r"[^\s\x1c-\x1f]+", text)] for text in (source, target)]
    sides = [np.searchsorted(words, [link[side] for link in links], "right") - 1 for side, words in enumerate(starts)]
    return sorted({(int(i), int(j)) for i, j in zip(*sides, strict=True) if i >= 0 and j >= 0})
