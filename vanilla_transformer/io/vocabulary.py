"""Names the tokens of either side. Some Marian tokenizers have two vocabularies, and name only the target's ids."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import regex

_MAY_BE_RARE = regex.compile(r"(?![a-zA-Z▁\p{Term}\p{Quotation_Mark}-])[\p{LC}\p{P}\p{S}\p{No}\p{Cf}]")


def has_two_vocabularies(tokenizer: Any) -> bool:
    return getattr(tokenizer, "separate_vocabs", False)


def target_vocabulary(tokenizer: Any) -> dict[str, int]:
    return tokenizer.target_encoder if has_two_vocabularies(tokenizer) else tokenizer.get_vocab()


def source_tokens(tokenizer: Any, ids: Sequence[int]) -> list[str]:
    if has_two_vocabularies(tokenizer):
        return list(map(_source_names(tokenizer).__getitem__, ids))
    return tokenizer.convert_ids_to_tokens(list(ids))


@functools.lru_cache(maxsize=4)
def _source_names(tokenizer: Any) -> dict[int, str]:
    return {index: token for token, index in tokenizer.get_vocab().items()}


def may_be_rare(characters: Iterable[str]) -> set[str]:
    """Those that are better passed through than guessed at. An ideograph is a word, and a stop shapes a sentence."""
    return set(filter(_MAY_BE_RARE.fullmatch, characters))


def rare_in_vocabulary(tokenizer: Any) -> set[str]:
    """A character that is part of no longer token was less common than the last pair to be merged."""
    tokens = tokenizer.get_vocab()
    return may_be_rare(tokens.keys() - set("".join(token for token in tokens if token[1:] and token[0] != "<")))
