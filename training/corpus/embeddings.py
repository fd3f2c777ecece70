"""Starts the embedding matrix from pre-trained word vectors."""

import hashlib
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import regex
import torch
from transformers import PreTrainedTokenizerBase

from vanilla_transformer.errors import UserError
from vanilla_transformer.io.languages import LETTER, spaces_words

from .batching import TokenPairs
from .tokenizer import BYTE_TOKENS, SPECIAL_TOKENS
from .vector_files import VectorFile


@dataclass
class StartingVectors:
    """`vectors` is by token id. `frozen` has one token for each word: the commonest of those that got its vector.

    The matrix also makes the output, so two tokens with the same frozen vector could never be told apart.
    """

    vectors: dict[int, np.ndarray] = field(default_factory=dict)
    frozen: list[int] = field(default_factory=list)
    report: list[str] = field(default_factory=list)

    @torch.no_grad()
    def write_into(self, matrix: torch.Tensor) -> None:
        if self.vectors:
            matrix[list(self.vectors)] = torch.from_numpy(np.stack(list(self.vectors.values()))).to(matrix)


def open_vector_files(paths: Sequence[Path], d_model: int) -> list[VectorFile]:
    files = [VectorFile(path) for path in paths]
    for file in files:
        if file.size != d_model:
            raise UserError(
                f"{file.path} has vectors of {file.size} dimensions, but the model's d_model is {d_model}. "
                f"Put d_model = {file.size} in a --config file, with a num_heads that divides it."
            )
    return files


def file_digests(files: Sequence[VectorFile]) -> list[str]:
    digests = []
    for file in files:
        with file.path.open("rb") as stream:
            digests.append(hashlib.file_digest(stream, "sha256").hexdigest())
    return digests


def _words_of_tokens(tokenizer: PreTrainedTokenizerBase, languages: Sequence[str]) -> dict[int, str]:
    """Letters with no space before them continue a word: the "er" of "taller" is not the German word."""
    continues = regex.compile(LETTER) if all(map(spaces_words, languages)) else None
    reserved = {*SPECIAL_TOKENS, *BYTE_TOKENS}
    return {
        index: unicodedata.normalize("NFC", token.strip())
        for token, index in tokenizer.get_vocab().items()
        if token.strip() and token not in reserved and not (continues and continues.match(token))
    }


def _matches(file: VectorFile, words: set[str]) -> dict[str, tuple[str, np.ndarray]]:
    """For each of `words` its entry in the file, or else the first entry that differs only in letter case."""
    lowered = {word.lower() for word in words}
    exact: dict[str, tuple[str, np.ndarray]] = {}
    caseless: dict[str, tuple[str, np.ndarray]] = {}
    for entry, vector in file.vectors(lambda entry: unicodedata.normalize("NFC", entry).lower() in lowered):
        entry = unicodedata.normalize("NFC", entry)
        if vector.any():  # some tools write zeros for a word that they do not know
            exact.setdefault(entry, (entry, vector))
            caseless.setdefault(entry.lower(), (entry, vector))
    return {word: exact.get(word) or caseless[word.lower()] for word in words if word.lower() in caseless}


def starting_vectors(
    files: Sequence[VectorFile],
    tokenizer: PreTrainedTokenizerBase,
    pairs: TokenPairs,
    languages: Sequence[str],
    freeze: bool,
) -> StartingVectors:
    """A word that is in several files takes its vector from the first."""
    result = StartingVectors()
    if not files:
        return result
    counts = pairs.source.counts(len(tokenizer)) + pairs.target.counts(len(tokenizer))
    words = _words_of_tokens(tokenizer, languages)
    for file in files:
        matches = _matches(file, set(words.values()))
        tokens = sorted((token for token in words if words[token] in matches), key=lambda t: (counts[t], -t))
        if not tokens:
            raise UserError(f"None of the {file.words:,} words of {file.path} is a token that still lacks a vector.")
        found = {token: matches[words.pop(token)] for token in tokens}
        # The model's own embeddings start at about length 1. One factor for a file keeps its geometry.
        scale = 1 / np.sqrt(np.mean([vector @ vector for _, vector in found.values()]))
        result.vectors |= {token: vector * scale for token, (_, vector) in found.items()}
        result.frozen += {entry: token for token, (entry, _) in found.items() if freeze}.values()
        result.report.append(
            f"{file.path}: {file.words:,} words read, {len(tokens):,} tokens found, scaled by {scale:.3g}"
        )
        if file.promised not in (None, file.words):
            result.report.append(f"  its first line promises {file.promised:,} words; is the file complete?")
    share = counts[list(result.vectors)].sum() / counts.sum()
    result.report.append(
        f"Pre-trained vectors cover {len(result.vectors):,} of {len(tokenizer):,} tokens "
        f"({len(result.vectors) / len(tokenizer):.1%}), which make up {share:.1%} of the training text."
        + f" {len(result.frozen):,} are frozen; all other tokens learn."
        * freeze
    )
    return result
