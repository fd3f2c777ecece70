"""The paths that only a CUDA GPU can run, against the CPU."""

import numpy as np
import pytest
import torch
from toys import batch_of, copying_model, gradients, sentences, toy_model
from vanilla_training.corpus.batching import Sentences, TokenPairs, updates_from
from vanilla_training.optim.updates import SummedLoss, Updater
from vanilla_training.recipes import Recipe
from vanilla_training.run.ranks import Ranks

from vanilla_transformer.speed.swap import speed_up

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")
PAIRS = TokenPairs(Sentences.of(sentences(range(1, 40))), Sentences.of(sentences(range(40, 1, -1), seed=1)))


def wide_model():
    return toy_model(dtype=torch.float32, d_model=128).train()


def loss_and_gradient(model, varlen, dtype):
    speed_up(model, varlen_attention=varlen)
    loss = SummedLoss(model)(PAIRS.micro_batch(np.arange(len(PAIRS)), 0), 0.1, dtype)
    return loss.item(), torch.cat([gradient.flatten() for gradient in gradients(loss, model).values()]).cpu()


@pytest.mark.parametrize(
    ("varlen", "dtype", "tolerance"),
    [(False, torch.float32, 1e-3), (False, torch.bfloat16, 0.1), (True, torch.bfloat16, 0.1)],
)
def test_the_loss_and_gradient_are_those_of_the_cpu(varlen, dtype, tolerance):
    expected_loss, expected = loss_and_gradient(wide_model(), False, torch.float32)
    loss, gradient = loss_and_gradient(wide_model().cuda(), varlen, dtype)
    assert loss == pytest.approx(expected_loss, rel=tolerance / 10)
    assert (gradient - expected).norm() < tolerance * expected.norm()


@pytest.mark.parametrize("settings", [{}, {"precision": "fp16"}, {"compile": True, "varlen_attention": True}])
def test_updates_learn_without_waiting_for_the_gpu(settings):
    recipe = Recipe().changed(warmup_steps=5, peak_learning_rate=2e-3, **settings)
    updater, updates = Updater(wide_model(), recipe, Ranks().accelerator), updates_from((0, 0), PAIRS, recipe, 0)
    first = updater.update(next(updates), 1)
    torch.cuda.set_sync_debug_mode("error")
    try:
        results = [updater.update(next(updates), step) for step in range(2, 30)]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert results[-1][0] < 0.8 * first[0]


@pytest.mark.parametrize("graphs", [False, True])
@pytest.mark.parametrize("settings", [{"num_beams": 1}, {"num_beams": 4}, {"num_beams": 3, "min_new_tokens": 45}])
def test_search_finds_what_it_finds_on_the_cpu(settings, graphs):
    model, batch = copying_model(), batch_of(sentences([3, 17, 9, 1, 12], vocab_size=8))
    expected = model.generate(**batch, **settings)
    speed_up(model, cuda_graphs=graphs)
    found = model.cuda().generate(**{name: tensor.cuda() for name, tensor in batch.items()}, **settings)
    assert torch.equal(found.cpu(), expected)
