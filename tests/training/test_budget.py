"""A run that is given no budget fits one to its corpus."""

import json

import numpy as np
import pytest
from toy_runs import events, train_arguments
from vanilla_training.corpus.batching import Sentences, TokenPairs
from vanilla_training.settings.recipes import Recipe
from vanilla_training.setup.budget import budget_of

RARELY = {"validate_every": 1000, "save_every": 1000}


def pairs_for(updates):
    side = Sentences([(np.zeros(10 * updates, int), np.arange(0, 10 * updates + 1, 10))])
    return TokenPairs(side, side)


@pytest.mark.parametrize(
    ("epoch", "given", "updates"),
    [
        (1, {}, 200),
        (20, {}, 4000),
        (400, {}, 24_000),
        (36, {"max_steps": 7}, 7),
        (36, {"max_minutes": 5}, 100_000),
        (36, {"max_epochs": 2}, 72),
        (36, {"max_epochs": 2, "max_steps": 7}, 7),
    ],
)
def test_a_larger_corpus_gets_more_updates_and_fewer_epochs_but_the_user_decides(epoch, given, updates):
    recipe = Recipe().changed(batch_tokens=10, budget_factor=1200, patience=10, **given)
    assert budget_of(recipe, given, pairs_for(epoch))[:2] == (updates, 10 if given else 0)


def test_the_default_run_says_how_long_it_takes_and_ends_with_the_rate_near_zero(tmp_path, command):
    outcome = command(*train_arguments(tmp_path, max_steps=None, batch_tokens=2000, **RARELY))
    assert "This corpus gets 200 updates, or 200 epochs" in outcome.err and "the run takes about" in outcome.err
    rates = events(tmp_path / "run", "learning_rate")
    assert max(rates) == 200 and rates[200] < rates[100] / 100


def test_a_run_from_before_fitted_budgets_keeps_the_preset_s(tmp_path, command, monkeypatch):
    command(*train_arguments(tmp_path, max_steps=2))
    marker = json.loads((tmp_path / "run/run.json").read_text())
    del marker["vanilla_transformer_run"]["budget_factor"]
    (tmp_path / "run/run.json").write_text(json.dumps(marker))
    monkeypatch.setattr("vanilla_training.run.callbacks.Callbacks.wants_to_stop", True)
    command(*train_arguments(tmp_path, max_steps=None))
    assert json.loads((tmp_path / "run/checkpoints/step-3/state.json").read_text())["recipe"]["max_steps"] == 30_000
