"""Finds words that translate each other, from how often they stand in the same pairs."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import regex

from vanilla_transformer.io.languages import LETTER
from vanilla_transformer.io.pairs import Pair

WORD = regex.compile(rf"{LETTER}++(?:['’-]{LETTER}++)*+")
_MOST_WORDS, _FEWEST_PAIRS, _LEAST_DICE = 30, 3, 0.6


def lexicon(pairs: Sequence[Pair]) -> dict[str, str]:
    """Source words with the one target word that nearly always goes with them, the commonest first."""
    rows = [[sorted(set(WORD.findall(text))) for text in pair] for pair in pairs]
    rows = [row for row in rows if max(map(len, row)) <= _MOST_WORDS]
    counts = [Counter(word for row in rows for word in row[side]) for side in (0, 1)]
    words = [[word for word, count in own.most_common() if count >= _FEWEST_PAIRS] for own in counts]
    source_ids, target_ids = ({word: index for index, word in enumerate(own)} for own in words)
    together = (
        source_ids[source] * len(target_ids) + target_ids[target]
        for sources, targets in rows
        for source in sources
        if source in source_ids
        for target in targets
        if target in target_ids
    )
    codes, shared = np.unique(np.fromiter(together, np.int64), return_counts=True)
    found: dict[str, list[str]] = {}
    for code, count in zip(
        codes[shared >= _FEWEST_PAIRS].tolist(), shared[shared >= _FEWEST_PAIRS].tolist(), strict=True
    ):
        source, target = words[0][code // len(target_ids)], words[1][code % len(target_ids)]
        if 2 * count >= _LEAST_DICE * (counts[0][source] + counts[1][target]):
            found.setdefault(source, []).append(target)
    return {source: targets[0] for source, targets in found.items() if len(targets) == 1}
