"""Real text, tokenised and cut into the batches that all contestants get."""

import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedTokenizerBase
from vanilla_training.corpus.batching import Sentences, TokenPairs
from vanilla_training.corpus.tokenizer import train_tokenizer
from vanilla_training.settings.presets import PRESETS

from vanilla_transformer import VanillaTransformerConfig, VanillaTransformerModel
from vanilla_transformer.hub.loading import load_model
from vanilla_transformer.io.pairs import Pair

from .common import read_pairs

_SHAPE = ("vocab_size", "d_model", "d_ff", "num_heads", "encoder_layers", "decoder_layers", "dropout")
_TEXTS = {"tiny": ("multi30k/train", "multi30k/valid"), "base": ("wmt14/newstest2013", "wmt14/newstest2013")}
Rows = list[list[int]]


def in_rounds(items: list[Any], size: int) -> list[list[Any]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


@dataclass
class Text:
    pairs: list[Pair]
    sources: Rows
    targets: Rows

    @classmethod
    def of(cls, pairs: list[Pair], tokenizer: PreTrainedTokenizerBase) -> "Text":
        return cls(pairs, *(tokenizer(list(side))["input_ids"] for side in zip(*pairs, strict=True)))

    def batch(self, rows: Any) -> list[Rows]:
        return [[self.sources[row] for row in rows], [self.targets[row] for row in rows]]


class Size:
    """One model size, with its weights and its text. Without `trained`, the weights are random."""

    def __init__(self, name: str, data: Path, trained: Path | None, **shape: int) -> None:
        self.name, self.is_trained, self.shape = name, trained is not None, PRESETS[name].select(_SHAPE) | shape
        training, decoding = (read_pairs(data / prefix) for prefix in _TEXTS[name])
        if trained:
            self.model, self.tokenizer = load_model(trained)
            self.shape |= {name: getattr(self.model.config, name) for name in _SHAPE if name != "dropout"}
        else:
            torch.manual_seed(0)
            self.model = VanillaTransformerModel(VanillaTransformerConfig(**self.shape))
            self.tokenizer = train_tokenizer(training, self.shape["vocab_size"])
        self.training, self.decoding = Text.of(training, self.tokenizer), Text.of(decoding, self.tokenizer)

    def sorted_batches(self, count: int, tokens: int, copies: int = 1) -> list[list[Rows]]:
        """Sorted exactly, which gives the peers less padding than our trainer's blurred order would.

        Large batches need `copies` of the text, to be as even in length as a large corpus would make them.
        """
        pairs = TokenPairs(Sentences.of(self.training.sources * copies), Sentences.of(self.training.targets * copies))
        lengths = (pairs.source.lengths, pairs.target.lengths)
        batches = pairs.cut(np.lexsort((*lengths, np.maximum(*lengths))), tokens)[:-1]  # the last is a scrap
        random.Random(0).shuffle(batches)
        return [self.training.batch(batches[index % len(batches)] % len(self.training.pairs)) for index in range(count)]

    def random_batches(self, count: int, sentences: int) -> list[list[Rows]]:
        generator, rows = random.Random(0), range(len(self.training.pairs))
        return [self.training.batch(generator.sample(rows, sentences)) for _ in range(count)]

    def sentences_in(self, tokens: int) -> int:
        return round(tokens / np.mean([len(target) for target in self.training.targets]))

    def decoding_rows(self, count: int, batch_size: int) -> list[list[int]]:
        """A seeded choice from the batches of the length-sorted text."""
        order = sorted(range(len(self.decoding.pairs)), key=lambda row: len(self.decoding.sources[row]))
        batches = [order[start : start + batch_size] for start in range(0, len(order), batch_size)]
        random.Random(0).shuffle(batches)
        return [batches[index % len(batches)] for index in range(count)]

    def decoding_batch(self, rows: list[int]) -> tuple[Rows, int | None]:
        sources, targets = self.decoding.batch(rows)
        return sources, None if self.is_trained else round(np.mean([len(target) for target in targets]))

    @property
    def weights_per_token(self) -> tuple[int, int]:
        """Those that a source token is multiplied with, and those of a target token."""
        d_model, d_ff, layers = self.shape["d_model"], self.shape["d_ff"], self.shape["decoder_layers"]
        layer = 6 * d_model**2 + 2 * d_model * d_ff  # self-attention, half of source attention, feed-forward
        return layers * layer, layers * layer + d_model * self.shape["vocab_size"]

    def training_flops(self, batch: list[Rows]) -> float:
        """Of the products with weights alone: 2 per multiply-add, once forward and twice backward."""
        return 6.0 * sum(
            sum(map(len, side)) * weights for side, weights in zip(batch, self.weights_per_token, strict=True)
        )
