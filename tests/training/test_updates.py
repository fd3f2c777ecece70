import functools
import itertools
import sys
import types

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from reference import Reference
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from toys import gradients, sentences, toy_model
from vanilla_training.corpus.batching import Sentences, TokenPairs, plan_epoch, updates_from
from vanilla_training.optim.updates import SummedLoss, Updater
from vanilla_training.run.ranks import Ranks
from vanilla_training.settings.presets import fast_settings
from vanilla_training.settings.recipes import Recipe

from vanilla_transformer.speed import swap
from vanilla_transformer.speed.install import speed_up


def token_pairs(sources, targets, parts=()):
    return TokenPairs(Sentences.of(sources), Sentences.of(targets), parts)


def whole_batch(sources, targets):
    return token_pairs(sources, targets).micro_batch(np.arange(len(sources)), 0)


def plain_varlen(q, k, v, query_offsets, key_offsets, max_q, max_k, *, scale, window_size):
    """What PyTorch documents for its GPU kernel, one sentence at a time."""
    parts = []
    for qs, ks in zip(*(itertools.pairwise(x.tolist()) for x in (query_offsets, key_offsets)), strict=True):
        assert qs[1] - qs[0] <= max_q and ks[1] - ks[0] <= max_k
        heads = [x[slice(*span)].transpose(0, 1) for x, span in ((q, qs), (k, ks), (v, ks))]
        attended = torch.nn.functional.scaled_dot_product_attention(
            *heads, is_causal=window_size == (-1, 0), scale=scale
        )
        parts.append(attended.transpose(0, 1))
    return torch.cat(parts)


@pytest.mark.parametrize("way", ["plain", "gathered", "varlen"])
@pytest.mark.parametrize("lengths", [([3, 17, 9, 1, 12], [11, 2, 20, 5, 1]), ([1], [1]), ([130, 4], [5, 9])])
def test_every_way_to_attend_gives_the_reference_loss_and_gradients(way, lengths, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch.nn.attention.varlen", types.SimpleNamespace(varlen_attn=plain_varlen))
    model, sources, targets = toy_model().train(), sentences(lengths[0]), sentences(lengths[1], seed=1)
    monkeypatch.setenv("VANILLA_TRANSFORMER_PLAIN", str(int(way == "plain")))
    speed_up(model, varlen_attention=way == "varlen")
    loss = SummedLoss(model)(whole_batch(sources, targets), 0.1, torch.float32) / sum(lengths[1])
    expected = Reference(model).loss(sources, targets, 0.1)
    assert_close(loss, expected)
    assert_close(gradients(loss, model), gradients(expected, model))


@pytest.mark.parametrize("micro_batch_tokens", [100, 20])
@pytest.mark.parametrize("clip_norm", [0.0, 0.5])
def test_updates_equal_plain_adam_on_the_mean_over_all_tokens(micro_batch_tokens, clip_norm):
    sources, targets = sentences([4, 9]), sentences([2, 30], seed=1)
    recipe = Recipe().changed(
        micro_batch_tokens=micro_batch_tokens, warmup_steps=5, clip_norm=clip_norm, precision="fp32"
    )
    recipe = recipe.changed(adam_epsilon=1e-3)
    model, plain = toy_model(dtype=torch.float32), toy_model(dtype=torch.float32)
    updater, optimizer = (
        Updater(model, recipe, Ranks().accelerator),
        torch.optim.Adam(plain.parameters(), 1, (0.9, 0.98), 1e-3),
    )
    for step, update in zip((1, 2), updates_from((0, 0), token_pairs(sources, targets), recipe, 0), strict=False):
        assert len(update.micro_batches) == (1 if micro_batch_tokens == 100 else 2)
        loss = Reference(plain).loss(sources, targets, 0.1)
        assert_close(updater.update(update, step)[0] / 32, loss)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(plain.parameters(), clip_norm or 1e9)
        optimizer.param_groups[0]["lr"] = 512**-0.5 * step * 5**-1.5
        optimizer.step()
        optimizer.zero_grad()
    assert_close(model.state_dict(), plain.state_dict())


def test_an_update_never_asks_the_device_for_a_value():
    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            called.add(function.__name__.split(".")[0])
            return function(*args, **(kwargs or {}))

    called, recipe = set(), Recipe().changed(precision="fp16", clip_norm=1.0, **fast_settings(Recipe()))
    recipe = recipe.changed(ramp_epochs=0, token_dropout=0.1)
    updater = Updater(toy_model(dtype=torch.float32, dropout=0.1), recipe, Ranks().accelerator)
    update = next(updates_from((0, 0), token_pairs(sentences([4, 9]), sentences([2, 30])), recipe, 0))
    with Watch():
        updater.update(update, 1)
    assert "_fused_adamw_" in called
    assert not called & {"_local_scalar_dense", "nonzero", "masked_select", "is_nonzero"}


def test_compiled_layers_serve_every_batch_shape_with_the_same_loss(monkeypatch):
    graphs, model = [], toy_model(dtype=torch.float32).train()
    batches = [whole_batch(sentences(range(9, end)), sentences(range(10, end + 1))) for end in (20, 25, 31, 40)]
    expected = [SummedLoss(model)(batch, 0.1, torch.float32) for batch in batches]
    torch._dynamo.reset()
    compiled = functools.partial(torch.compile, dynamic=True, backend=lambda graph, _: graphs.append(graph) or graph)
    monkeypatch.setattr(swap, "_compiled", functools.cache(compiled))
    speed_up(model, compile=True)
    counts = []
    for batch, loss in zip(batches, expected, strict=True):
        assert_close(SummedLoss(model)(batch, 0.1, torch.float32), loss)
        counts.append(len(graphs))
    assert 0 < counts[0] == counts[-1]


@given(st.lists(st.tuples(st.integers(1, 50), st.integers(1, 50)), min_size=1, max_size=60), st.integers(10, 300))
def test_an_epoch_has_every_pair_once_within_the_budget(lengths, budget):
    pairs = token_pairs(*(sentences(side) for side in zip(*lengths, strict=True)))
    plan = plan_epoch(pairs, budget, seed=1, epoch=0)
    assert sorted(np.concatenate(plan)) == list(range(len(lengths)))
    for rows in plan:
        assert len(rows) == 1 or max(pairs.source.lengths[rows].sum(), pairs.target.lengths[rows].sum()) <= budget


@given(st.integers(1, 5))
def test_any_number_of_processes_share_the_same_micro_batches(processes):
    pairs = token_pairs(sentences(range(1, 30)), sentences(range(30, 1, -1)))
    recipe = Recipe().changed(batch_tokens=90, micro_batch_tokens=30)

    def shares(rank, count):
        updates = itertools.islice(updates_from((0, 0), pairs, recipe, 0, rank, count), 9)
        return {
            (i, n, str(batch.labels)) for i, u in enumerate(updates) for n, batch in u.micro_batches if n is not None
        }

    assert sorted(item for rank in range(processes) for item in shares(rank, processes)) == sorted(shares(0, 1))


def test_weights_repeat_or_sample_a_corpus():
    pairs = token_pairs(sentences([3] * 30), sentences([3] * 30), [(10, 2.5), (20, 0.25)])
    counts = np.bincount(np.concatenate(plan_epoch(pairs, 20, seed=1, epoch=0)), minlength=30)
    assert sorted(counts[:10]) == [2] * 5 + [3] * 5 and sorted(counts[10:]) == [0] * 15 + [1] * 5
