"""What the package needs of a tokenizer, the names of its tokens, and which characters its model can read."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

import regex

from .languages import BYTE_TOKEN

_MAY_BE_RARE = regex.compile(r"(?![a-zA-Z▁\p{Term}\p{Quotation_Mark}-])[\p{LC}\p{P}\p{S}\p{No}\p{Cf}]")
_CACHED_WORDS = 2**16


class Tokenizer(Protocol):
    """The part of transformers' tokenizers that `hub/quick_tokenizers.py` has too."""

    eos_token_id: int
    unk_token_id: int
    all_special_ids: list[int]
    model_max_length: int

    def __call__(
        self, text: Sequence[str] = (), text_target: Sequence[str] = (), **options: bool
    ) -> Mapping[str, list[list[int]]]: ...

    def __len__(self) -> int: ...

    def __hash__(self) -> int: ...

    def get_vocab(self) -> dict[str, int]: ...

    def convert_ids_to_tokens(self, ids: Sequence[int]) -> list[str]: ...

    def decode(self, ids: Sequence[int], skip_special_tokens: bool) -> str: ...


def has_two_vocabularies(tokenizer: Tokenizer) -> bool:
    """Some Marian tokenizers do, and then name only the target's ids."""
    return getattr(tokenizer, "separate_vocabs", False)


def target_vocabulary(tokenizer: Tokenizer) -> dict[str, int]:
    return vars(tokenizer)["target_encoder"] if has_two_vocabularies(tokenizer) else tokenizer.get_vocab()


def source_tokens(tokenizer: Tokenizer, ids: Sequence[int]) -> list[str]:
    if has_two_vocabularies(tokenizer):
        return list(map(_source_names(tokenizer).__getitem__, ids))
    return tokenizer.convert_ids_to_tokens(list(ids))


@functools.lru_cache(maxsize=4)
def _source_names(tokenizer: Tokenizer) -> dict[int, str]:
    return {index: token for token, index in tokenizer.get_vocab().items()}


def may_be_rare(characters: Iterable[str]) -> set[str]:
    """Those that are better passed through than guessed at. An ideograph is a word, and a stop shapes a sentence."""
    return set(filter(_MAY_BE_RARE.fullmatch, characters))


def rare_in_vocabulary(tokenizer: Tokenizer) -> set[str]:
    """A character that is part of no longer token was less common than the last pair to be merged."""
    tokens = tokenizer.get_vocab()
    return may_be_rare(tokens.keys() - set("".join(token for token in tokens if token[1:] and token[0] != "<")))


class Alphabet:
    """The characters that a model has learnt to read.

    `byte_characters` are not in its vocabulary, but training taught them; `rare_characters` are the reverse. Where
    training left no record of those, the vocabulary is the evidence.
    """

    def __init__(self, tokenizer: Tokenizer, byte_characters: str = "", rare_characters: str | None = None) -> None:
        self._tokenizer, self.byte_characters = tokenizer, byte_characters
        rare = rare_in_vocabulary(tokenizer) if rare_characters is None else set(rare_characters)
        self.rare = rare - set(byte_characters)
        self.ids = functools.lru_cache(_CACHED_WORDS)(self._encode)

    def _encode(self, text: str) -> list[int]:
        return self._tokenizer([text], add_special_tokens=False, verbose=False)["input_ids"][0]

    def knows(self, text: str) -> bool:
        if not self.rare.isdisjoint(text):
            return False
        text = "".join(character for character in text if character not in self.byte_characters)
        if not text.strip(" "):
            return True
        ids = self.ids(text)
        tokens = source_tokens(self._tokenizer, ids)
        vanishes = not "".join(tokens).strip(" ▁")
        return not (vanishes or self._tokenizer.unk_token_id in ids or any(map(BYTE_TOKEN.fullmatch, tokens)))
