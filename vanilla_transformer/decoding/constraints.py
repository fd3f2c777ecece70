"""Beam search whose results contain given phrases: dynamic beam allocation (Post and Vilar, 2018).

Hypotheses compete only with those that have written as many of the required tokens. Otherwise the ones that
put off a costly phrase would fill the beam.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..model.search import Hypothesis, SearchSettings, Stepper, allowed_log_probs

_WIDEST_BEAM = 48
_FREE_STEPS = 4  # the likeliest tokens that each hypothesis tries, besides those of the phrases
Tokens = tuple[int, ...]


class Phrase(NamedTuple):
    """Any one of `forms` must appear, or one of `opening_forms` at the very start."""

    forms: tuple[Tokens, ...]
    opening_forms: tuple[Tokens, ...] = ()

    @property
    def size(self) -> int:
        return max(map(len, self.forms + self.opening_forms))


class _Beam(NamedTuple):
    """`waiting` holds the phrases not yet begun, and `owed` the rest of the one being written."""

    log_probability: float
    tokens: Tokens
    waiting: tuple[Phrase, ...]
    owed: Tokens = ()
    ends_phrase: bool = False
    parent: int = 0

    @property
    def debt(self) -> int:
        return len(self.owed) + sum(phrase.size for phrase in self.waiting)

    def forced_steps(self) -> Iterator[tuple[Tokens, tuple[Phrase, ...]]]:
        """Each way to go on with a phrase: its tokens, and the phrases that then still wait."""
        if self.owed:
            yield self.owed, self.waiting
            return
        for phrase in dict.fromkeys(self.waiting):
            index = self.waiting.index(phrase)
            for form in dict.fromkeys(phrase.forms + (() if self.tokens else phrase.opening_forms)):
                yield form, self.waiting[:index] + self.waiting[index + 1 :]


def beam_width(phrases: Sequence[Phrase], beam_size: int) -> int:
    return max(beam_size, min(_WIDEST_BEAM, 2 * (1 + sum(phrase.size for phrase in phrases))))


def _shared_out(candidates: list[_Beam], width: int) -> list[_Beam]:
    """The best of each debt in turn. The lowest debt always has a place, so the search always ends."""
    banks = defaultdict(list)
    for candidate in sorted(candidates, key=lambda candidate: -candidate.log_probability):
        banks[candidate.debt].append(candidate)
    lowest, *others = sorted(banks)
    rounds = itertools.zip_longest(*(banks[debt] for debt in (lowest, *reversed(others))))
    return list(itertools.islice(filter(None, itertools.chain.from_iterable(rounds)), width))


class _Sentence:
    def __init__(self, phrases: Sequence[Phrase], width: int, bound: int, settings: SearchSettings) -> None:
        self.beams = [_Beam(0.0, (), tuple(phrases))]
        self.width, self.bound, self.settings = width, bound, settings
        self.finished: dict[Tokens, Hypothesis] = {}

    def advance(self, log_probs: Tensor, best_tokens: list[list[int]]) -> bool:
        """`log_probs` is (beams, vocab), on the CPU. Gives whether the search goes on."""
        settings, length = self.settings, len(self.beams[0].tokens) + 1
        candidates, scores = [], log_probs.numpy()
        for index, beam in enumerate(self.beams):
            steps = [(form[0], waiting, form[1:], len(form) == 1) for form, waiting in beam.forced_steps()]
            if not beam.owed:
                steps += [(token, beam.waiting, (), False) for token in best_tokens[index]]
            for token, waiting, owed, ends_phrase in steps:
                score = beam.log_probability + float(scores[index, token])
                candidate = _Beam(score, (*beam.tokens, token), waiting, owed, ends_phrase, index)
                if math.isnan(score):
                    raise FloatingPointError("The model's scores are not finite; try precision fp32.")
                if score == -math.inf:
                    continue
                if token != settings.end_token and length < self.bound:
                    candidates.append(candidate)
                elif not candidate.debt:
                    final = score / settings.length_penalty(length)
                    self.finished[candidate.tokens] = Hypothesis(list(candidate.tokens), score, final)
        best = self.best()
        if len(best) == settings.n_best:
            kindest = settings.length_penalty(self.bound if settings.alpha > 0 else length + 1)
            candidates = [beam for beam in candidates if beam.log_probability / kindest > best[-1].score]
        self.beams = _shared_out(candidates, self.width) if candidates else []
        return bool(self.beams)

    def best(self) -> list[Hypothesis]:
        return sorted(self.finished.values(), key=lambda hypothesis: -hypothesis.score)[: self.settings.n_best]


def constrained_search(
    phrases: Sequence[Sequence[Phrase]],
    beam_size: int,
    continues_word: Tensor,
    stepper: Stepper,
    bounds: list[int],
    settings: SearchSettings,
    device: torch.device,
) -> list[list[Hypothesis]]:
    """As `beam_search`, where the stepper and `settings` have room for the widest `beam_width`.

    `continues_word` is True for the tokens that may not follow a phrase, since they would lengthen its last word.
    """
    sentences = [
        _Sentence(required, beam_width(required, beam_size), bound, settings)
        for required, bound in zip(phrases, bounds, strict=True)
    ]
    active, width = sentences, settings.beam_size
    tokens = torch.full((len(bounds), 1), settings.start_token)
    parents = torch.zeros_like(tokens)
    for length in itertools.count(1):
        log_probs = allowed_log_probs(stepper.step(tokens.to(device), parents.to(device)), settings, length).cpu()
        for row, sentence in enumerate(active):
            for index, beam in enumerate(sentence.beams):
                if beam.ends_phrase:
                    log_probs[row, index].masked_fill_(continues_word, -math.inf)
        best_tokens = log_probs.topk(min(max(_FREE_STEPS, settings.n_best + 1), log_probs.shape[2])).indices.tolist()
        staying = [row for row, sentence in enumerate(active) if sentence.advance(log_probs[row], best_tokens[row])]
        if not staying:
            break
        if len(staying) < len(active):
            stepper.keep(staying)
            active = [active[row] for row in staying]
        filled = [sentence.beams + sentence.beams[:1] * (width - len(sentence.beams)) for sentence in active]
        tokens = torch.tensor([[beam.tokens[-1] for beam in beams] for beams in filled])
        parents = torch.tensor([[beam.parent for beam in beams] for beams in filled])
    return [sentence.best() for sentence in sentences]
