"""Trains one model with the `train` command, and scores it."""

import random
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sacrebleu import BLEU, CHRF
from vanilla_training.run.logs import read_events

from vanilla_transformer import Translator
from vanilla_transformer.hub.loading import load_model

from ..common import read_pairs, train_command
from ..publish import bleu_by_minute
from ..quality import RESAMPLES, translated

ARCHITECTURES = {
    "transformer": "Transformer",
    "conv": "Convolutional",
    "rnn-attention": "RNN with attention",
    "rnn": "RNN, one context vector",
}
ABLATIONS = {
    "whole": ("The whole Transformer", {}),
    "no-positions": ("Without positions", {"position_encoding": "none"}),
    "no-scaling": ("Without 1/√d_k", {"scale_attention": False}),
}
# What the fast method fits to Multi30k alone: joined sentences bring no new words.
COMMON = {"vocab_size": 5000, "dropout": 0.15, "ramp_epochs": 16, "token_dropout": 0.1, "patience": 0}
COMMON |= {
    "moving_average": 0.998,
    "subword_dropout": 0.0,
    "lesson_fraction": 0.0,
    "select_by": "bleu",
    "length_penalty": 1.2,
}
LANGUAGES = ("en", "de")
# A sentence has 12 words on average. At this weight, a third of the training text is joined.
JOINED_IN_TRAINING, JOINED_IN_TEST, JOINED_WEIGHT = (2, 6), range(1, 6), 0.5
_BATCH_SENTENCES = 50


def _sides(prefix: Path) -> list[list[str]]:
    return list(map(list, zip(*read_pairs(prefix), strict=True)))


def write_joined(corpus: Path, output: Path) -> Path:
    """Every training pair once more, in random groups."""
    sides, generator, groups = _sides(corpus / "train"), random.Random(0), []
    rows = generator.sample(range(len(sides[0])), len(sides[0]))
    while rows:
        groups.append([rows.pop() for _ in range(min(len(rows), generator.randint(*JOINED_IN_TRAINING)))])
    for language, lines in zip(LANGUAGES, sides, strict=True):
        text = "".join(" ".join(lines[row] for row in group) + "\n" for group in groups)
        (output / f"joined.{language}").write_text(text, encoding="utf-8")
    return output / "joined"


def train(folder: Path, corpora: dict[Path, float], valid: Path, settings: dict[str, Any]) -> None:
    flags = [part for corpus, weight in corpora.items() for part in ("--train", corpus, "--weight", weight)]
    subprocess.run(train_command(folder, COMMON | settings, *flags, "--valid", valid), check=True, stdout=sys.stderr)


def _with_interval(metric: BLEU | CHRF, found: Sequence[str], wanted: Sequence[str]) -> list[float]:
    score = metric.corpus_score(found, [wanted], n_bootstrap=RESAMPLES)
    return [round(score.score, 2), round(float(score._ci), 2)]


def _scores(folder: Path, test: Path) -> dict[str, Any]:
    found, wanted, _ = translated(translator := Translator.from_pretrained(folder), str(test))
    return {
        "parameters": translator.model.num_parameters(),
        "updates": read_events(folder)[-1]["step"],
        "bleu": _with_interval(BLEU(), found, wanted),
        "chrf": _with_interval(CHRF(), found, wanted),
    }


def bleu_by_length(folder: Path, test: Path) -> list[list[float]]:
    """[mean source words, BLEU] for the same sentences joined in ones, twos and so on, so only the length differs.

    It calls `generate()`, since `Translator` would split them again.
    """
    (model, tokenizer), sides, points = load_model(folder), _sides(test), []
    for count in JOINED_IN_TEST:
        starts = range(0, len(sides[0]) - count + 1, count)
        pairs = [[" ".join(side[start : start + count]) for side in sides] for start in starts]
        sources, wanted = zip(*sorted(pairs, key=lambda pair: len(pair[0])), strict=True)
        found = []
        for start in range(0, len(sources), _BATCH_SENTENCES):
            batch = tokenizer(list(sources[start : start + _BATCH_SENTENCES]), padding=True, return_tensors="pt")
            found += tokenizer.batch_decode(model.generate(**batch), skip_special_tokens=True)
        words = sum(len(source.split()) for source in sources) / len(sources)
        points.append([round(words, 1), round(BLEU().corpus_score(found, [wanted]).score, 2)])
    return points


def comparison(architecture: str, corpus: Path, test: str, output: Path, minutes: float) -> dict[str, Any]:
    folder, corpora = output / architecture, {corpus / "train": 1, write_joined(corpus, output): JOINED_WEIGHT}
    settings = {"architecture": architecture, "max_minutes": minutes, "validate_every": 200}
    train(folder, corpora, corpus / "valid", settings)
    curve = [[round(minute, 2), round(bleu, 2)] for minute, bleu in bleu_by_minute(folder).items()]
    return {**_scores(folder, corpus / test), "by_minute": curve, "by_length": bleu_by_length(folder, corpus / test)}


def ablation(name: str, corpus: Path, test: str, output: Path, updates: int) -> dict[str, Any]:
    """An update costs the same in all of them, so counting updates keeps the clock's noise out."""
    settings = {**ABLATIONS[name][1], "max_steps": updates, "validate_every": 10**6}
    train(output / name, {corpus / "train": 1}, corpus / "valid", settings)
    return _scores(output / name, corpus / test)
