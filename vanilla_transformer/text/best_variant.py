"""Translates each segment in all its variants, and keeps the best variant whose stand-ins came through."""

from collections.abc import Sequence
from typing import NamedTuple

import regex

from ..decoding.result import SearchResult
from ..decoding.text_search import TextSearch
from ..io.languages import LETTER, UNSPACED
from .prepare.segments import Segment
from .prepare.variants import Variant

# Added to a variant's log-probability, which alone would favour leaving words out.
_WORD_REWARD, _STAND_IN_REWARD = 0.3, 0.2
# A sentence seldom has some placeholders as its words and others astray, so such a variant must be much better.
_MIXED_PENALTY = 2.0
_WORD = regex.compile(rf"{LETTER}+|{UNSPACED}")


class Choice(NamedTuple):
    """`outputs` are best first, and all have the variant's stand-ins."""

    variant: Variant
    outputs: list[SearchResult]

    def merit(self) -> float:
        best = self.outputs[0]
        rewards = _WORD_REWARD * len(_WORD.findall(best.text)) + _STAND_IN_REWARD * len(self.variant.stand_ins)
        return best.log_probability + rewards - _MIXED_PENALTY * self.variant.is_mixed


def _best(variants: Sequence[Variant], found: Sequence[list[SearchResult]]) -> Choice | None:
    choices = [
        Choice(variant, [output for output in outputs if variant.survives_in(output.text)])
        for variant, outputs in zip(variants, found, strict=True)
        if outputs and variant.survives_in(outputs[0].text)  # the best alone decides, however many are wanted
    ]
    return choices[0] if len(choices) == 1 else max(choices, key=Choice.merit, default=None)


def choose(search: TextSearch, variants: dict[Segment, list[Variant]], count: int) -> dict[Segment, Choice]:
    texts = [segment.prefix + variant.source.text for segment, own in variants.items() for variant in own]
    found = iter(search.best(texts, count))
    choices = {segment: _best(own, [next(found) for _ in own]) for segment, own in variants.items()}
    return {segment: choice for segment, choice in choices.items() if choice}
