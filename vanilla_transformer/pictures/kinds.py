"""The three kinds of attention (section 3.2.3), and the weights of one."""

from typing import NamedTuple

import numpy as np

KINDS = {
    "encoder": "Encoder self-attention",
    "decoder": "Masked decoder self-attention",
    "cross": "Encoder-decoder attention",
}


class AttentionMap(NamedTuple):
    """`weights` is (layers, heads, queries, keys). Each query's weights sum to 1."""

    queries: list[str]
    keys: list[str]
    weights: np.ndarray
