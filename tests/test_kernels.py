import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F
from torch.testing import assert_close

from vanilla_transformer.speed.chunked_loss import chunked_cross_entropy
from vanilla_transformer.speed.kernels import dropout
from vanilla_transformer.speed.packing import Packing


@given(st.integers(1, 9), st.integers(1, 20), st.integers(0, 99))
def test_packing_and_unpacking_keep_real_tokens_and_their_gradients(batch, length, seed):
    torch.manual_seed(seed)
    real, x = torch.rand(batch, length) < 0.6, torch.randn(batch, length, 3, requires_grad=True)
    packing = Packing(real)
    assert_close(packing.pack(x)[: packing.count], x[real])
    restored = packing.unpack(packing.pack(x))
    assert_close(restored, x * real[:, :, None])
    assert_close(torch.autograd.grad((restored**2).sum(), x)[0], 2 * x * real[:, :, None])


@pytest.mark.parametrize("rate", [0.1, 0.3, 0.9])
def test_dropout_drops_its_share_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    x = torch.ones(1001, 333, requires_grad=True)
    dropped = dropout(torch.nn.Dropout(rate))(x)
    for lane in range(4):  # four elements share a random number
        assert (dropped.flatten()[lane::4] == 0).float().mean().item() == pytest.approx(rate, abs=0.006)
    assert dropped.mean().item() == pytest.approx(1, abs=0.02)
    assert_close(torch.autograd.grad(dropped.sum(), x)[0], dropped)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-9), (torch.float32, 1e-4), (torch.bfloat16, 0.03)])
@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_the_chunked_loss_equals_cross_entropy(smoothing, dtype, tolerance, either_cpu):
    torch.manual_seed(0)
    stored = torch.promote_types(dtype, torch.float32)
    hidden = torch.randn(700, 32, dtype=stored, requires_grad=True)
    head = torch.nn.Linear(32, 1000, bias=bool(smoothing), dtype=stored)
    torch.nn.init.normal_(head.weight, std=1 / 3)
    labels = torch.randint(1000, (700,)).masked_fill(torch.rand(700) < 0.1, -100)
    with torch.autocast("cpu", enabled=dtype == torch.bfloat16):
        found = chunked_cross_entropy(head, hidden, labels, smoothing)
    expected = F.cross_entropy(head(hidden), labels, label_smoothing=smoothing, reduction="sum")
    assert_close(found, expected, rtol=tolerance, atol=0)
    for ours, theirs in zip(
        *(torch.autograd.grad(2 * x, (hidden, *head.parameters())) for x in (found, expected)), strict=True
    ):
        assert (ours - theirs).norm() <= tolerance * theirs.norm()
