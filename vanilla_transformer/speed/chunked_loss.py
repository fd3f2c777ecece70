"""Output projection and label-smoothed cross-entropy (section 5.4) in one pass, a chunk at a time."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..model.huggingface_calls import IGNORED_LABEL
from . import fused
from .kernels import add_weight_gradient, product, product_into

_GPU_CHUNK_ROWS = 8192


def chunked_cross_entropy(head: nn.Linear, hidden: Tensor, labels: Tensor, smoothing: float) -> Tensor:
    """`cross_entropy(head(hidden), labels, label_smoothing=smoothing, reduction="sum")`.

    The logits are the largest tensor in training. Here only one chunk of them exists at a time,
    because each chunk's gradient is worked out at once.
    """
    device, weight = hidden.device.type, head.weight
    if head.bias is not None:  # it is the weight of a constant input
        hidden, weight = F.pad(hidden, (0, 1), value=1.0), torch.cat([weight, head.bias[:, None]], dim=1)
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else hidden.dtype
    with torch.autocast(device, enabled=False):
        return _ChunkedCrossEntropy.apply(hidden, weight, labels, smoothing, dtype, torch.is_grad_enabled())


def softmax_gradient(logits: Tensor, labels: Tensor, label_share: float) -> tuple[Tensor, Tensor]:
    """Each row's `logsumexp(logits) - label_share * logits[label]`, and its gradient, perhaps written over `logits`."""
    if fused.takes(logits):
        return fused.softmax_gradient(logits, labels, label_share)
    exact = torch.promote_types(logits.dtype, torch.float32)
    losses = logits.amax(1, keepdim=True) - label_share * logits.gather(1, labels).to(exact)
    probabilities = torch.softmax(logits, 1, out=logits) if logits.is_cpu else logits.softmax(1)
    # log(normaliser) = a logit - log(its probability); the largest cannot underflow.
    losses -= probabilities.amax(1, keepdim=True).to(exact).log()
    at_label = probabilities.gather(1, labels).to(exact) - label_share
    return losses, probabilities.scatter_(1, labels, at_label.to(logits.dtype))


class _ChunkedCrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, hidden: Tensor, weight: Tensor, labels: Tensor, smoothing: float, dtype: torch.dtype, train: bool
    ) -> Tensor:
        exact = torch.promote_types(hidden.dtype, torch.float32)
        counted = (labels != IGNORED_LABEL).to(exact)[:, None]
        labels = labels.clamp(min=0)[:, None]
        # Zeroed rows add nothing to the weight's gradient.
        hidden = hidden * counted
        rows, matrix = hidden.to(dtype), weight.to(dtype)
        # Smoothing needs only the mean logit, which is the logit of the mean embedding.
        mean_embedding = weight.mean(0, dtype=exact)
        losses = -smoothing * (hidden * mean_embedding).sum(1, keepdim=True)
        d_hidden = torch.empty_like(hidden)
        d_weight = (hidden.sum(0) * (-smoothing / len(weight))).repeat(len(matrix) if train else 0, 1)

        # Smaller chunks would spend their time adding into d_weight; larger ones leave the CPU's cache.
        size = max(256, 2 * hidden.shape[1]) if hidden.is_cpu else _GPU_CHUNK_ROWS
        spare = rows.new_empty(min(size, len(rows)), len(matrix))
        for start in range(0, len(hidden), size):
            chunk = slice(start, start + size)
            logits = product_into(spare, rows[chunk], matrix)
            chunk_losses, d_logits = softmax_gradient(logits, labels[chunk], 1 - smoothing)
            losses[chunk] += chunk_losses
            if train:
                d_hidden[chunk] = product(d_logits, matrix.t())
                add_weight_gradient(d_weight, d_logits, rows[chunk])
        if train:
            ctx.save_for_backward(d_hidden.sub_(mean_embedding, alpha=smoothing).mul_(counted), d_weight)
        return (losses * counted).sum()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        d_hidden, d_weight = ctx.saved_tensors
        return d_hidden * gradient, d_weight * gradient, None, None, None, None
