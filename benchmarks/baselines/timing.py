"""The time of a forward and backward pass for each target token, by the length of the sequences."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from vanilla_training.corpus.batching import Sentences, TokenPairs
from vanilla_training.optim.updates import SummedLoss
from vanilla_training.settings.job import Job
from vanilla_training.setup.plan import Plan

from vanilla_transformer.machine.allocator import keep_freed_memory

from .runs import ARCHITECTURES, COMMON, LANGUAGES

LENGTHS = (8, 16, 32, 64, 128, 256, 512)
BATCH_TOKENS = 2048
_REPEATS = 4


def _microseconds(loss: SummedLoss, sequences: int, length: int) -> float:
    """The best of a few passes; the first one warms up."""
    rows = Sentences.of(torch.randint(4, COMMON["vocab_size"], (sequences, length)).tolist())
    batch, seconds = TokenPairs(rows, rows).micro_batch(np.arange(sequences), 0), []
    for _ in range(_REPEATS):
        start = time.perf_counter()
        loss(batch, 0.1, torch.float32).backward()
        seconds.append(time.perf_counter() - start)
        loss.zero_grad()
    return round(1e6 * min(seconds) / batch.target_tokens, 1)


def time_by_length() -> dict[str, Any]:
    """In a full batch, a recurrent step works on many sequences at once. One sequence alone leaves only time."""
    keep_freed_memory()
    results: dict[str, Any] = {"batch": {}, "single": {}}
    for name in ARCHITECTURES:
        plan = Plan(Job([""], Path(), [], *LANGUAGES, settings={**COMMON, "architecture": name}))
        kind, recipe = plan.architecture, plan.recipe
        model = kind.model_class(kind.config(recipe, dropout=recipe.dropout)).train()
        loss = SummedLoss(model)
        results["batch"][name] = [[length, _microseconds(loss, BATCH_TOKENS // length, length)] for length in LENGTHS]
        results["single"][name] = [[length, _microseconds(loss, 1, length)] for length in LENGTHS]
    return results
