"""A seeded random sample of a stream, in bounded memory."""

import random
from collections.abc import Iterable
from typing import TypeVar

Item = TypeVar("Item")


def sample(items: Iterable[Item], size: int, seed: int) -> list[Item]:
    """Up to `size` items in random order (reservoir sampling)."""
    generator = random.Random(seed)
    chosen: list[Item] = []
    for seen, item in enumerate(items):
        if seen < size:
            chosen.append(item)
        elif (place := int(generator.random() * (seen + 1))) < size:
            chosen[place] = item
    generator.shuffle(chosen)
    return chosen
