"""Small models and a made-up language pair for the tests."""

import copy
import functools
import random

import torch
from torch.nn.utils.rnn import pad_sequence

from vanilla_transformer import VanillaTransformerConfig, VanillaTransformerModel, bundled_model_path
from vanilla_transformer.decoding.result import SearchResult
from vanilla_transformer.decoding.text_search import TextSearch

END = 2
# The first bundled model, which never changes: for tests that depend on a model's wording.
FRENCH_MODEL = bundled_model_path("fr-en")
SHAPE = {"vocab_size": 50, "d_model": 16, "d_ff": 24, "num_heads": 2, "encoder_layers": 2, "decoder_layers": 3}
WORDS = {
    "red": "rot", "green": "grün", "old": "alt", "small": "klein", "dog": "Hund", "house": "Haus", "tree": "Baum",
    "boat": "Boot", "sees": "sieht", "likes": "mag", "and": "und", "near": "bei", "child": "Kind", "bird": "Vogel",
}  # fmt: skip


class _Answering(TextSearch):
    answer = ""

    def best(self, texts, count, stores=()):
        (tokens,) = self.encode_targets([self.answer])
        return [[SearchResult(self.answer, ids, tokens)] for ids in self.encode_sources(texts)]


def answering(translator, answer):
    """A copy whose model gives this answer, whatever it is asked."""
    other = copy.copy(translator)
    other.search = _Answering(translator.search.model, translator.search.options)
    other.search.answer = answer
    return other


def shaken(model, dtype):
    """Every parameter is random, so that a misplaced bias or gain shows."""
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(torch.randn_like(parameter) * 0.8 * parameter.shape[-1] ** -0.5)
    return model.to(dtype).eval()


def toy_model(seed=0, dtype=torch.float64, **settings):
    torch.manual_seed(seed)
    return shaken(VanillaTransformerModel(VanillaTransformerConfig(**{**SHAPE, "dropout": 0.0, **settings})), dtype)


@functools.cache
def _half_trained(**settings):
    torch.manual_seed(0)
    model = VanillaTransformerModel(VanillaTransformerConfig(**{**SHAPE, "dropout": 0.0, **settings}))
    optimizer = torch.optim.Adam(model.parameters(), 6e-3, fused=True)
    for step in range(150):
        rows = sentences(range(1, 18), seed=step, vocab_size=8)
        model(**batch_of(rows, rows)).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return model


def copying_model(dtype=torch.float64, **settings):
    """It has half learnt to copy its source, so its translations differ in length and its beams compete."""
    return copy.deepcopy(_half_trained(**settings)).to(dtype).eval()


def sentences(lengths, seed=0, vocab_size=SHAPE["vocab_size"]):
    generator = random.Random(seed)
    return [[generator.randrange(4, vocab_size) for _ in range(length - 1)] + [END] for length in lengths]


def padded(rows, value=0, side="right"):
    return pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=value, padding_side=side)


def batch_of(sources, targets=None, side="right"):
    batch = {"input_ids": padded(sources, side=side), "attention_mask": padded(sources, side=side).ne(0).long()}
    return batch if targets is None else {**batch, "labels": padded(targets, -100)}


def gradients(loss, model):
    return dict(zip(dict(model.named_parameters()), torch.autograd.grad(loss, list(model.parameters())), strict=True))


def word_pairs(count, seed=0):
    """Distinct English word strings with their word-for-word German."""
    generator, pairs = random.Random(seed), {}
    while len(pairs) < count:
        words = generator.choices(list(WORDS), k=generator.randint(2, 9))
        pairs[" ".join(words) + "."] = " ".join(WORDS[word] for word in words) + "."
    return list(pairs.items())


def write_tsv(path, pairs):
    path.write_text("en\tde\n" + "".join(f"{source}\t{target}\n" for source, target in pairs), encoding="utf-8")
    return path
