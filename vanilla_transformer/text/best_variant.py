"""Translates each segment in all its variants, and keeps the best variant whose spans and terms came through."""

from collections.abc import Sequence
from typing import NamedTuple

import regex

from ..decoding.searcher import Output, Searcher
from ..io.languages import LETTER, UNSPACED
from .prepare.glossary import missing_terms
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
    outputs: list[Output]

    def merit(self) -> float:
        text, hypothesis, _ = self.outputs[0]
        rewards = _WORD_REWARD * len(_WORD.findall(text)) + _STAND_IN_REWARD * len(self.variant.stand_ins)
        return hypothesis.log_probability + rewards - _MIXED_PENALTY * self.variant.is_mixed


def _best(variants: Sequence[Variant], found: Sequence[list[Output]]) -> Choice | None:
    choices = [
        Choice(variant, [output for output in outputs if variant.survives_in(output.text)])
        for variant, outputs in zip(variants, found, strict=True)
        if outputs and variant.survives_in(outputs[0].text)  # the best alone decides, however many are wanted
    ]
    return choices[0] if len(choices) == 1 else max(choices, key=Choice.merit, default=None)


def choose(
    searcher: Searcher, variants: dict[Segment, list[Variant]], count: int, language: str | None
) -> dict[Segment, Choice]:
    texts = [segment.prefix + variant.source.text for segment, own in variants.items() for variant in own]
    found = iter(searcher.search(texts, count))
    choices = {segment: _best(own, [next(found) for _ in own]) for segment, own in variants.items()}
    return _with_terms(searcher, {s: choice for s, choice in choices.items() if choice}, variants, count, language)


def _with_terms(
    searcher: Searcher,
    choices: dict[Segment, Choice],
    variants: dict[Segment, list[Variant]],
    count: int,
    language: str | None,
) -> dict[Segment, Choice]:
    """Only a translation that lacks a term pays for the slower search."""
    retries = {}
    for segment, (variant, outputs) in choices.items():
        if not segment.terms:
            continue
        if missing_terms(segment.terms, outputs[0].text):
            bare = [next(other for other in variants[segment] if not other.stand_ins)] if variant.stand_ins else []
            retries[segment] = [variant, variant.with_terms_copied(segment), *bare]
        else:
            choices[segment] = Choice(variant, [o for o in outputs if not missing_terms(segment.terms, o.text)])
    tasks = [(segment, variant) for segment, own in retries.items() for variant in own]
    texts = [segment.prefix + variant.source.text for segment, variant in tasks]
    terms = [[*(term.targets for term in s.terms), *(one.forms for one in r.stand_ins)] for s, r in tasks]
    found = iter(searcher.search_with_terms(texts, terms, count, language) if tasks else ())
    return choices | {s: _best(own, [next(found) for _ in own]) or choices[s] for s, own in retries.items()}
