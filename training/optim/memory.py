"""How many tokens a card can take at once. It is an estimate: an update that does not fit is repeated in halves."""

import math

import torch

from ..settings.recipes import Recipe

_USABLE_SHARE, _FEWEST_TOKENS = 0.8, 500
_BYTES_PER_WEIGHT = 24  # with its gradient, two moments, a moving average and a copy in half precision
# A token gives about (weights / d_model) outputs, and for each the backward pass needs about this many numbers.
_KEPT_PER_OUTPUT = 2


def micro_batch_tokens(recipe: Recipe, weights: int, dtype: torch.dtype, memory: int, processes: int) -> int:
    """Each process gets as many micro-batches as the others, and no more than it must."""
    per_token = _KEPT_PER_OUTPUT * dtype.itemsize * weights / recipe.model.d_model
    fitting = max(_FEWEST_TOKENS, (_USABLE_SHARE * memory - _BYTES_PER_WEIGHT * weights) / per_token)
    share = recipe.optimisation.batch_tokens / processes
    return math.ceil(share / math.ceil(share / fitting))
