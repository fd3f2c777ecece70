"""Keeps a model from forgetting while it is fine-tuned, without the corpus that it first learnt from.

Each update also shows it made-up sources, which are random words of its own vocabulary, and penalises it for
predicting their translations otherwise than its parent does (compare Li and Hoiem, 2016, Learning without Forgetting).
"""

import functools
import itertools
import unicodedata
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import BatchEncoding, PreTrainedTokenizerBase

from vanilla_transformer.io.languages import BYTE_TOKEN
from vanilla_transformer.model.translation_model import TranslationModel

from ..settings.recipes import Recipe

_COMMONEST = 16_000  # tokens; a vocabulary lists the commonest first
_MOST_SOURCES, _BATCH_TOKENS_PER_SOURCE = 64, 32
_FEWEST_WORDS, _MOST_WORDS, _MOST_TOKENS = 2, 11, 20
_WORD_STARTS, _ENDINGS = " ▁Ġ'", ".?!。？！।؟"
# How often these are drawn, against a whole word of the source language.
_INNER_PIECE, _COPIED = 0.2, 0.05


class Replay:
    """`parent` is a frozen copy. One of the `tags` leads each source, and `limit` is the most tokens of a side."""

    def __init__(
        self,
        parent: TranslationModel,
        tokenizer: PreTrainedTokenizerBase,
        tags: Sequence[str],
        limit: int,
        recipe: Recipe,
    ) -> None:
        self.parent, self.tokenizer, self.tags = parent.requires_grad_(False).eval(), tokenizer, list(tags) or [""]
        self.limit, self.settings = min(limit, _MOST_TOKENS), recipe.optimisation
        vocabulary, added = tokenizer.get_vocab(), {*tokenizer.get_added_vocab(), *tokenizer.all_special_tokens}
        tokens = [token for token in sorted(vocabulary, key=vocabulary.__getitem__) if token not in added]
        self.endings = ["", *(token for token in tokens if token.lstrip(_WORD_STARTS) in tuple(_ENDINGS))]
        self.words = list(filter(_is_word, tokens))[:_COMMONEST] or tokens

    @functools.cached_property
    def chances(self) -> np.ndarray:
        """By Zipf's law. A word that the parent copies is likely to be of the target language."""
        texts = [self.tokenizer.convert_tokens_to_string([word]).strip() for word in self.words]
        starts = range(0, len(texts), 500)
        outputs = (self._translated(self._encoded(texts[at : at + 500], self.tags[:1] * 500), 4) for at in starts)
        translations = itertools.chain.from_iterable(map(self.tokenizer.batch_decode, outputs))
        factors = [
            _COPIED if text.lower() in translation.lower() else 1 if word[0] in _WORD_STARTS else _INNER_PIECE
            for word, text, translation in zip(self.words, texts, translations, strict=True)
        ]
        chances = np.array(factors) / (np.arange(len(factors)) + 100)
        return chances / chances.sum()

    def _encoded(self, texts: Sequence[str], tags: Sequence[str]) -> BatchEncoding:
        tagged = [f"{tag} {text}".strip() for tag, text in zip(tags, texts, strict=False)]
        options = {"padding": True, "truncation": True, "max_length": self.limit}
        return self.tokenizer(tagged, return_tensors="pt", **options).to(self.parent.device)

    def _translated(self, sources: BatchEncoding, most_tokens: int) -> Tensor:
        """Each row begins with the start token."""
        options = {"num_beams": 1, "length_penalty": 1.0, "max_new_tokens": min(most_tokens, self.limit - 1)}
        return self.parent.generate(sources.input_ids, attention_mask=sources.attention_mask, **options)

    def sources(self, step: int) -> BatchEncoding:
        """They depend on the step alone, so that resuming is exact."""
        generator = np.random.default_rng([self.settings.seed, step])
        count = min(_MOST_SOURCES, 1 + self.settings.batch_tokens // _BATCH_TOKENS_PER_SOURCE)
        texts = []
        for row in generator.choice(len(self.words), (count, _MOST_WORDS), p=self.chances):
            words = [self.words[index] for index in row[: generator.integers(_FEWEST_WORDS, _MOST_WORDS + 1)]]
            ending = self.endings[generator.integers(len(self.endings))]
            text = self.tokenizer.convert_tokens_to_string([*words, ending] if ending else words).strip()
            texts.append(text[:1].upper() + text[1:])
        return self._encoded(texts, generator.choice(self.tags, count).tolist())

    def penalty(self, model: TranslationModel, step: int, dtype: torch.dtype) -> Tensor:
        """`replay_weight` times the mean KL divergence from the parent, along the parent's greedy translations."""
        sources, is_half = self.sources(step), dtype != torch.float32
        prefixes = self._translated(sources, _MOST_TOKENS)[:, :-1]
        real = F.pad((prefixes[:, 1:] == model.config.eos_token_id).cumsum(1) == 0, (1, 0), value=True)
        with torch.autocast(model.device.type, dtype if is_half else None, enabled=is_half):
            wanted, found = (
                own(sources.input_ids, sources.attention_mask, prefixes, real).logits[real].float().log_softmax(1)
                for own in (self.parent, model)
            )
        return self.settings.replay_weight * F.kl_div(found, wanted, reduction="batchmean", log_target=True)


def _is_word(token: str) -> bool:
    """Or a piece of one. A lone letter counts only in a script such as Chinese."""
    return not BYTE_TOKEN.fullmatch(token) and (len(token) > 1 or unicodedata.category(token) == "Lo")
