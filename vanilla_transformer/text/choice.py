"""Translates each segment in all its readings, and keeps the best reading whose spans and terms came through."""

from collections.abc import Sequence
from typing import NamedTuple

import regex

from .glossary import missing_terms
from .languages import LETTER, UNSPACED
from .readings import Reading
from .searcher import Output, Searcher
from .segments import Segment

# Added to a reading's log-probability, which alone would favour leaving words out.
_WORD_REWARD, _STAND_IN_REWARD = 0.3, 0.2
# A sentence seldom has some placeholders as its words and others astray, so such a reading must be much better.
_MIXED_PENALTY = 2.0
_WORD = regex.compile(rf"{LETTER}+|{UNSPACED}")


class Choice(NamedTuple):
    """`outputs` are best first, and all have the reading's stand-ins."""

    reading: Reading
    outputs: list[Output]

    def merit(self) -> float:
        text, hypothesis, _ = self.outputs[0]
        rewards = _WORD_REWARD * len(_WORD.findall(text)) + _STAND_IN_REWARD * len(self.reading.stand_ins)
        return hypothesis.log_probability + rewards - _MIXED_PENALTY * self.reading.is_mixed


def _best(readings: Sequence[Reading], found: Sequence[list[Output]]) -> Choice | None:
    choices = [
        Choice(reading, [output for output in outputs if reading.survives_in(output.text)])
        for reading, outputs in zip(readings, found, strict=True)
        if outputs and reading.survives_in(outputs[0].text)  # the best alone decides, however many are wanted
    ]
    return choices[0] if len(choices) == 1 else max(choices, key=Choice.merit, default=None)


def choose(searcher: Searcher, readings: dict[Segment, list[Reading]], count: int) -> dict[Segment, Choice]:
    texts = [segment.prefix + reading.source.text for segment, own in readings.items() for reading in own]
    found = iter(searcher.search(texts, count))
    choices = {segment: _best(own, [next(found) for _ in own]) for segment, own in readings.items()}
    return _with_terms(searcher, {s: choice for s, choice in choices.items() if choice}, readings, count)


def _with_terms(
    searcher: Searcher, choices: dict[Segment, Choice], readings: dict[Segment, list[Reading]], count: int
) -> dict[Segment, Choice]:
    """Only a translation that lacks a term pays for the slower search."""
    retries = {}
    for segment, (reading, outputs) in choices.items():
        if not segment.terms:
            continue
        if missing_terms(segment.terms, outputs[0].text):
            bare = [next(other for other in readings[segment] if not other.stand_ins)] if reading.stand_ins else []
            retries[segment] = [reading, reading.with_terms_copied(segment), *bare]
        else:
            choices[segment] = Choice(reading, [o for o in outputs if not missing_terms(segment.terms, o.text)])
    tasks = [(segment, reading) for segment, own in retries.items() for reading in own]
    texts = [segment.prefix + reading.source.text for segment, reading in tasks]
    terms = [[*(term.targets for term in s.terms), *(one.forms for one in r.stand_ins)] for s, r in tasks]
    found = iter(searcher.search_with_terms(texts, terms, count) if tasks else ())
    return choices | {s: _best(own, [next(found) for _ in own]) or choices[s] for s, own in retries.items()}
