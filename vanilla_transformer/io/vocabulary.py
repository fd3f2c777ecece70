"""Names the tokens of either side. Some Marian tokenizers have two vocabularies, and name only the target's ids."""

import functools
from collections.abc import Sequence
from typing import Any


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
