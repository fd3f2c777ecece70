"""The native kernels for training, against the plain model and torch's own functions."""

import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from toys import batch_of, gradients, sentences, toy_model

from vanilla_transformer.engine import binding
from vanilla_transformer.speed import fused

pytestmark = pytest.mark.skipif(not fused.takes(torch.zeros(1)), reason="it needs the engine, and torch with OpenMP")
RANKS = st.integers(0, 0 if binding.fault() else len(binding.kernel_names()) - 1)
SHAPES = [{}, {"d_model": 48, "d_k": 40, "d_v": 5}, {"d_model": 24}, {"normalize_before": True, "output_bias": True}]


def trainers_loss(model, batch):
    counts = int(batch["attention_mask"].sum()), int((batch["labels"] != -100).sum())
    return model(**batch, label_smoothing=0.1, loss_only=counts).loss


@given(
    st.lists(st.tuples(st.integers(1, 40), st.integers(1, 40)), min_size=1, max_size=4), st.sampled_from(SHAPES), RANKS
)
def test_the_loss_and_its_gradients_are_those_of_the_plain_model(lengths, shape, rank):
    model = toy_model(dtype=torch.float32, encoder_layers=1, decoder_layers=1, **shape).train()
    batch = batch_of(*(sentences(side, seed) for seed, side in enumerate(zip(*lengths, strict=True))))
    exact, called, run = copy.deepcopy(model).double(), set(), fused._run
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fused, "_KERNELS", rank)
        patch.setattr(fused, "_run", lambda name, *given, **named: called.add(name) or run(name, *given, **named))
        found = gradients(loss := trainers_loss(model, batch), model)
        patch.setenv("VANILLA_TRANSFORMER_PLAIN", "1")
        wanted = gradients(plain := exact(**batch, label_smoothing=0.1).loss, exact)
    assert called == {"attention", "softmax", *["residual"] * (shape in SHAPES[:2])}
    torch.testing.assert_close((loss, found), (plain, wanted), atol=2e-5, rtol=1e-4, check_dtype=False)


def test_bf16_stays_close_and_threads_change_no_bit(monkeypatch):
    model, batch = (
        toy_model(dtype=torch.float32).train(),
        batch_of(sentences(range(2, 20)), sentences(range(20, 2, -1))),
    )
    wanted, found = gradients(trainers_loss(model, batch), model), []
    for threads in (1, 3):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        with torch.autocast("cpu", torch.bfloat16):
            found.append(gradients(trainers_loss(model, batch), model))
    torch.testing.assert_close(*found, atol=0, rtol=0)
    assert all((found[0][name] - own).norm() < 0.15 * own.norm() for name, own in wanted.items())


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_has_its_rate_and_scale_and_one_mask_for_both_passes(rate):
    torch.manual_seed(0)
    norm, masks = nn.LayerNorm(64), []
    x, y, weights = (torch.randn(500, 64, requires_grad=True) for _ in range(3))
    for _ in range(2):
        out = fused.residual(x, y, norm, nn.Dropout(rate))
        found = torch.autograd.grad(out, (x, y, *norm.parameters()), weights)
        masks.append(kept := found[1] != 0)
        plain = norm(x + y * kept / (1 - rate))
        wanted = torch.autograd.grad(plain, (x, y, *norm.parameters()), weights)
        torch.testing.assert_close((out, found), (plain, wanted), atol=1e-4, rtol=1e-4)
    assert kept.float().mean() == pytest.approx(1 - rate, abs=0.01)
    for other in (masks[0], kept.roll(1, 0), kept.roll(1, 1)):
        assert (kept & other).float().mean() == pytest.approx((1 - rate) ** 2, abs=0.01)
    torch.testing.assert_close(fused.residual(x, y, norm, nn.Dropout(rate).eval()), norm(x + y))


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_logit_that_is_not_finite_spoils_its_loss_and_gradient(value, dtype):
    logits = torch.zeros(2, 70, dtype=dtype)
    logits[0, 3] = value
    losses, gradient = fused.softmax_gradient(logits, torch.tensor([[5], [5]]), 0.9)
    assert losses.isfinite().flatten().tolist() == gradient.isfinite().all(1).tolist() == [False, True]
