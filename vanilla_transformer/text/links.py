"""Guesses which words of a translation come from which words of its source, by the model's attention."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import regex

from ..decoding.result import SearchResult
from ..io.languages import BYTE_TOKEN, LETTER
from ..io.vocabulary import Tokenizer, source_tokens
from .prompt import Prompt

Range = tuple[int, int]
# "l'eau" and "Tom's" are two words, but "don't" and "3.5" are one each. So is any other character, a Chinese one too.
_APOSTROPHE = rf"['’](?!s(?!{LETTER}))(?:{LETTER}{{1,2}}(?!{LETTER})|(?={LETTER}))"
WORD = regex.compile(rf"{LETTER}+(?:(?<=\d)[.,:]\d+)*(?:{_APOSTROPHE})?|['’]s(?!{LETTER})|(?!\s)\X")
_ACROSS_KINDS = 0.05  # a head with nothing to look at rests on punctuation
_FAVOUR = 4.0
_LEAST_WEIGHT = 0.1  # of a link that is reported


@dataclass(frozen=True)
class Links:
    """`attention[t, s]` is the share of target word t's attention that goes to source word s."""

    origins: np.ndarray  # (source words, 2): the first and the last position of each in the sentence's unit
    target_words: list[Range]
    attention: np.ndarray

    @functools.cached_property
    def weights(self) -> np.ndarray:
        """The same in rows that sum to 1.

        A noun's article often looks at the noun too, so the word that looks at it most counts for more.
        """
        is_favourite = self.attention == self.attention.max(0, keepdims=True, initial=0)
        weights = (self.attention + 1e-6) * np.where(is_favourite, _FAVOUR, 1)
        return weights / weights.sum(1, keepdims=True)

    def confident(self) -> list[tuple[int, int]]:
        """Pairs of a source word and a target word that each prefer the other."""
        if not self.attention.size:
            return []
        best_sources, best_targets = self.attention.argmax(1), self.attention.argmax(0)
        mutual = ((int(source), target) for target, source in enumerate(best_sources) if best_targets[source] == target)
        return [(source, target) for source, target in mutual if self.attention[target, source] >= _LEAST_WEIGHT]


def links_of(tokenizer: Tokenizer, prompt: Prompt, result: SearchResult, text: str, attention: np.ndarray) -> Links:
    """`attention` is by token. `text` is the result's, perhaps with other digits or without its last characters."""
    source, skipped = prompt.source, len(prompt.sentence.prefix)
    source_words = [word.span() for word in WORD.finditer(source.text)]
    target_words = [word.span() for word in WORD.finditer(text)]
    read = token_ranges(tokenizer, result.source_ids, prompt.text, is_source=True)
    in_source = _overlaps(source_words, [(start - skipped, end - skipped) for start, end in read])
    in_target = _overlaps(target_words, token_ranges(tokenizer, result.tokens, result.text))
    # A word gets the sum of what its tokens get, and gives the mean of what they give.
    by_word = in_target / in_target.sum(1, keepdims=True).clip(1) @ attention @ in_source.T
    is_read, is_written = (
        [side[start].isalnum() for start, _ in words]
        for side, words in ((source.text, source_words), (text, target_words))
    )
    by_word *= np.where(np.equal.outer(is_written, is_read), 1, _ACROSS_KINDS)
    origins = [(source.origins[start], source.origins[end - 1]) for start, end in source_words]
    return Links(np.array(origins, dtype=int).reshape(-1, 2), target_words, by_word)


def _overlaps(words: Sequence[Range], tokens: Sequence[Range]) -> np.ndarray:
    """(words, tokens): 1 where they share a character."""
    word, token = np.array(words).reshape(-1, 1, 2), np.array(tokens).reshape(1, -1, 2)
    return (np.minimum(word[..., 1], token[..., 1]) > np.maximum(word[..., 0], token[..., 0])).astype(np.float32)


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


def best_run(gains: np.ndarray, is_free: np.ndarray) -> Range | None:
    """The start and the end of the free neighbours whose gains add up to most."""
    best, run, total, start = -np.inf, None, 0.0, 0
    for index, gain in enumerate(gains.tolist()):
        if not is_free[index]:
            total = 0.0
            continue
        if total <= 0:
            total, start = 0.0, index
        total += gain
        if total > best:
            best, run = total, (start, index + 1)
    return run
