"""The parts of the fast method, each against a plain version."""

import copy
import json
import time
import types

import pytest
import torch
from reference import Reference
from torch.testing import assert_close
from toy_runs import events, same_weights, train_arguments
from toys import sentences, toy_model
from vanilla_training.corpus.batching import Sentences, TokenPairs, updates_from
from vanilla_training.optim.muon import orthogonalised
from vanilla_training.optim.updates import SummedLoss, Updater
from vanilla_training.run.ranks import Ranks
from vanilla_training.settings.job import Job
from vanilla_training.settings.presets import PRESETS
from vanilla_training.settings.recipes import Recipe
from vanilla_training.setup.plan import Plan

from vanilla_transformer.errors import UserError

SOURCES, TARGETS = sentences([4, 9]), sentences([2, 30], seed=1)
PAIRS = TokenPairs(Sentences.of(SOURCES), Sentences.of(TARGETS))


def plan(**settings):
    return Plan(Job(["corpus"], "run", [], "en", "de", settings=settings))


@pytest.mark.parametrize("shape", [(8, 24), (24, 8)])
def test_orthogonalising_keeps_the_singular_vectors_and_levels_the_values(shape):
    matrices = torch.randn(3, *shape, generator=torch.Generator().manual_seed(0))
    u, _, vh = torch.linalg.svd(matrices, full_matrices=False)
    values = u.mT @ orthogonalised(matrices) @ vh.mT
    assert_close(values, values.diagonal(0, 1, 2).diag_embed(), atol=1e-4, rtol=0)
    assert values.diagonal(0, 1, 2).min() > 0.65 and values.max() < 1.25


def test_updates_equal_pytorchs_muon_and_adamw_and_the_average_follows(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "bfloat16", torch.Tensor.clone)  # PyTorch would orthogonalise in bf16
    settings = {"muon_learning_rate": 0.02, "peak_learning_rate": 0.01, "weight_decay": 0.3, "adam_epsilon": 1e-3}
    recipe = Recipe().changed(warmup_steps=1, decay_fraction=0.1, moving_average=0.9, precision="fp32", **settings)
    model, plain, first = (toy_model(dtype=torch.float32) for _ in range(3))
    updater, named = Updater(model, recipe, Ranks().accelerator), dict(plain.named_parameters())
    matrices = [weight for name, weight in named.items() if weight.dim() == 2 and "embed" not in name]
    groups = [
        {"params": [plain.lm_head.weight]},
        {"params": [w for w in named.values() if w.dim() == 1], "weight_decay": 0},
    ]
    optimizers = [torch.optim.Muon(matrices, 0.02, 0.3), torch.optim.AdamW(groups, 0.01, (0.9, 0.98), 1e-3, 0.3)]
    history = []
    for step, update in zip((1, 2), updates_from((0, 0), PAIRS, recipe, 0), strict=False):
        updater.update(update, step)
        history.append(copy.deepcopy(model.state_dict()))
        Reference(plain).loss(SOURCES, TARGETS, 0.1).backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    for name, weight in model.named_parameters():
        assert (weight - named[name]).norm() < 0.005 * (weight - first.get_parameter(name)).norm() + 1e-4
        assert_close(updater.result.get_parameter(name), history[0][name].lerp(history[1][name], 10 / 11))


def test_an_update_that_overflows_leaves_weights_and_momenta_alone():
    recipe = Recipe().changed(muon_learning_rate=0.02, weight_decay=0.3, warmup_steps=1, precision="fp32")
    model = toy_model(dtype=torch.float32)
    updater, update = Updater(model, recipe, Ranks().accelerator), next(updates_from((0, 0), PAIRS, recipe, 0))
    updater.update(update, 1)
    before = copy.deepcopy((model.state_dict(), updater.optimisers.muon.momenta))
    model.encoder.layers[0].feed_forward.fc1.weight.register_hook(lambda gradient: gradient * torch.inf)
    assert updater.update(update, 2)[1] == 1
    assert_close((model.state_dict(), updater.optimisers.muon.momenta), before, atol=0, rtol=0)


def test_token_dropout_blanks_what_both_stacks_read():
    pairs = TokenPairs(*(Sentences.of(sentences([32] * 20, seed)) for seed in (0, 1)))
    model, blanks = toy_model(), []
    for stack in (model.encoder, model.decoder):
        stack.embed_tokens.register_forward_pre_hook(lambda _, ids: blanks.append(float((ids[0] == 0).float().mean())))
    for rate in (0.0, 0.25):
        SummedLoss(model)(pairs.micro_batch(torch.arange(20).numpy(), 0), 0.1, torch.float32, rate)
    assert blanks == pytest.approx([0, 0, 0.25, 0.25], abs=0.06)


def test_the_rate_falls_to_the_nearer_end_of_the_budget():
    recipe = Recipe().changed(warmup_steps=10, max_steps=1000, decay_fraction=0.5)
    assert [recipe.rate_factor(step) for step in (5, 10, 501, 751, 1000)] == pytest.approx([0.5, 1, 1, 0.5, 0.002])
    assert [recipe.rate_factor(200, spent) for spent in (0.5, 0.9, 1)] == pytest.approx([1, 0.2, 0])


def test_regularisation_ramps_up_with_the_epochs():
    recipe = Recipe().changed(dropout=0.2, token_dropout=0.1, ramp_epochs=8)
    updater = Updater(model := toy_model(dtype=torch.float32, dropout=0.2), recipe, Ranks().accelerator)
    for epochs, strength in ((0, 0), (2, 0.25), (20, 1)):
        assert updater._ramp_dropout(epochs) == 0.1 * strength
        assert model.decoder.layers[0].dropout.p == model.encoder.dropout.p == 0.2 * strength


def test_small_presets_are_fast_and_the_papers_stay_the_papers():
    for name, preset in PRESETS.items():
        assert bool(plan(preset=name).recipe.optimisation.muon_learning_rate) == (name in ("tiny", "small"))
        assert plan(preset=name, method="Paper").recipe == preset.changed(drop_noise=True)
        assert plan(preset=name, method="fast").recipe.optimisation.decay_fraction


def test_a_larger_corpus_gets_more_tokens_and_less_noise_but_the_user_decides():
    plans = [plan(), plan(), plan(dropout=0.4, vocab_size=700)]
    for own, characters in zip(plans, (10**6, 10**9, 10**6), strict=True):
        own.fit(characters)
    small, large, chosen = (own.recipe for own in plans)
    assert small.model.vocab_size < large.model.vocab_size == PRESETS["tiny"].model.vocab_size
    assert small.model.dropout > large.model.dropout
    assert (chosen.model.dropout, chosen.model.vocab_size) == (0.4, 700)


def test_a_run_from_before_these_settings_resumes_with_the_papers_method(tmp_path, command, refusal):
    command(*train_arguments(tmp_path, "straight", method="paper", ramp_epochs=0))
    command(*train_arguments(tmp_path, method="paper", ramp_epochs=0), "--max-steps", 11)
    marker = json.loads((tmp_path / "run" / "run.json").read_text())
    for name in ("muon_learning_rate", "weight_decay", "decay_fraction", "moving_average", "ramp_epochs"):
        del marker["vanilla_transformer_run"][name]
    (tmp_path / "run" / "run.json").write_text(json.dumps(marker))
    assert "muon_learning_rate was 0.0" in refusal(*train_arguments(tmp_path))
    command(*train_arguments(tmp_path, method="paper", ramp_epochs=0))
    assert same_weights(tmp_path / "run", tmp_path / "straight")


def test_a_time_budget_steers_the_rate(tmp_path, command, monkeypatch):
    clock, update = [time.monotonic() + 60], Updater.update

    def taking_a_minute(*arguments):
        clock[0] += 60
        return update(*arguments)

    monkeypatch.setattr(Updater, "update", taking_a_minute)
    monkeypatch.setattr("vanilla_training.run.loop.time", types.SimpleNamespace(monotonic=lambda: clock[0]))
    rarely = dict.fromkeys(("max_steps", "validate_every", "save_every"), 10**6)
    command(*train_arguments(tmp_path, max_minutes=150, decay_fraction=0.2, **rarely))
    rates = events(tmp_path / "run", "learning_rate")
    assert [rates[110], rates[134], rates[max(rates)]] == pytest.approx([0.01, 0.005, 0], abs=7e-4)


def test_a_wrong_method_is_refused(tmp_path, refusal):
    assert "choose from fast, paper" in refusal(*train_arguments(tmp_path), "--method", "quick")
    with pytest.raises(UserError, match="at most 1"):
        Recipe().changed(decay_fraction=1.5)
