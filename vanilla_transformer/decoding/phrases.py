"""Turns required terms into the tokens that a constrained search must write."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import regex

from ..io.languages import BYTE_TOKEN, LETTER, base_language, capitalised, spaces_words
from ..io.vocabulary import Tokenizer, target_vocabulary
from ..spelling.stored import TargetEncoder
from .constraints import Phrase, Tokens

# In these languages a term can follow an article without a space.
_ELISIONS = {"fr": ("l'", "d'"), "ca": ("l'", "d'"), "it": ("l'", "un'", "dell'")}
_VOWEL = regex.compile(r"(?i)[aeiouyhàâéèêîôœ]")


@dataclass
class PhraseMaker:
    tokenizer: Tokenizer
    encode: TargetEncoder
    vocab_size: int

    def phrases(self, terms: Sequence[tuple[str, ...]], language: str | None) -> list[Phrase]:
        """Each term is given as its spellings. One that the tokenizer cannot spell is left out."""
        phrases = (self._phrase(spellings, language) for spellings in terms)
        return [phrase for phrase in phrases if phrase.forms]

    def _phrase(self, spellings: tuple[str, ...], language: str | None) -> Phrase:
        articles = _ELISIONS.get(base_language(language), ())
        forms = [*spellings, *(article + term for term in spellings if _VOWEL.match(term) for article in articles)]
        tokens = self._tokens(forms)
        if not spaces_words(language):  # no space before the term; a digit is a token of its own
            digit, *led = self._tokens(["0", *("0" + term for term in forms)]) or [()]
            tokens += tuple(form[len(digit) :] for form in led if form[: len(digit)] == digit != form)
        return Phrase(tokens, self._tokens([capitalised(form) for form in forms]))

    def _tokens(self, texts: Sequence[str]) -> tuple[Tokens, ...]:
        """Without the end token."""
        return tuple(
            tuple(ids[:-1]) for ids in self.encode(texts) if ids[1:] and self.tokenizer.unk_token_id not in ids
        )

    @functools.cached_property
    def continues_word(self) -> np.ndarray:
        return self._tokens_like(f"{LETTER}|{BYTE_TOKEN.pattern}")

    @functools.cached_property
    def has_digit(self) -> np.ndarray:
        return self._tokens_like(r"<0x3\d>|(?!<0x).*\d")

    def _tokens_like(self, pattern: str) -> np.ndarray:
        """True for the target's tokens that start so."""
        found, match = np.zeros(self.vocab_size, bool), regex.compile(pattern).match
        found[[index for token, index in target_vocabulary(self.tokenizer).items() if match(token)]] = True
        return found
