"""Searches again for the sentences in which a check has found a fault, and decides whether that has helped."""

import math
from collections.abc import Callable, Mapping, Sequence

from .candidate import Candidate, copied_names
from .checks.fault import Fault
from .inline import Span
from .prompt import Prompt, StandIn, free_words, prompt_for
from .rules import A_PLACE
from .spelling import UNREADABLE, Spelling

_RETRIES = 2  # the second is for what the first brings to light
_ALTERNATIVES = 4
_WEAKER_VOTES = (2.5, 5.0, math.inf)  # by which the log of each vote falls
_LEAST_LENGTH = 0.85  # of its tokens, which a repaired translation must keep
_MOST_DOUBT = 3.0  # by which the log-probability of an alternative may be lower
_UNSURE, _LEAST_GAIN = -0.3, 1.0  # log-probabilities: of a token, and of a sentence
Search = Callable[[Sequence[Prompt], int], list[list[Candidate]]]


def without_misfits(
    found: Sequence[list[Candidate]], search: Search, spelling: Spelling, count: int
) -> list[list[Candidate]]:
    """An address or a placeholder need not be a word of its sentence. Then the model does far better without it."""
    found, prompts = list(found), {}
    for index, (best, *_) in enumerate(found):
        stand_ins = [one._replace(word="") if _may_be_no_word(one) else one for one in best.prompt.stand_ins]
        is_unsure = best.result.log_probability < _UNSURE * len(best.result.tokens)
        if is_unsure and stand_ins != list(best.prompt.stand_ins):
            prompts[index] = prompt_for(best.prompt.sentence, spelling, stand_ins)
    for index, candidates in zip(prompts, search(list(prompts.values()), count), strict=True):
        if candidates[0].result.log_probability > found[index][0].result.log_probability + _LEAST_GAIN:
            found[index] = candidates
    return found


def _may_be_no_word(stand_in: StandIn) -> bool:
    span = stand_in.original
    return isinstance(span, Span) and span.label != UNREADABLE and span.sample in ("", A_PLACE)


def repaired(
    found: Sequence[list[Candidate]],
    search: Search,
    faults_of: Callable[[Candidate], list[Fault]],
    spelling: Spelling,
    count: int,
) -> list[list[Candidate]]:
    """`found` has up to `count` candidates of each sentence, best first."""
    found = list(found)

    def search_again(prompts: Mapping[int, Prompt | None], count: int) -> dict[int, Candidate]:
        """Gives the newest candidate of each sentence that still has a fault."""
        wanted, faulty = {index: prompt for index, prompt in prompts.items() if prompt}, {}
        for index, candidates in zip(wanted, search(list(wanted.values()), count), strict=True):
            better = [one for one in candidates if _is_better(one, found[index][0], faults_of)]
            found[index] = sorted(better, key=lambda one: len(faults_of(one))) or found[index]
            if faults_of(found[index][0]):
                faulty[index] = found[index][0] if better else candidates[0]
        return faulty

    latest = first = {index: own[0] for index, own in enumerate(found) if faults_of(own[0])}
    if not first:
        return found
    for _ in range(_RETRIES):
        retries = {index: _retry(one.prompt, faults_of(one), spelling) for index, one in latest.items()}
        latest = search_again(retries, count)
    # Where no stand-in has helped, one of the model's own alternatives may.
    hopeful = {index: one for index, one in first.items() if not any(fault.is_babble for fault in faults_of(one))}
    unchanged = {index: one.prompt for index, one in hopeful.items() if found[index][0] is one}
    search_again(unchanged, max(count, _ALTERNATIVES))
    return found


def with_harmless_votes(
    found: Sequence[list[Candidate]],
    search: Callable[[Sequence[Prompt], int, float], list[list[Candidate]]],
    faults_of: Callable[[Candidate], list[Fault]],
    misled: Callable[[Sequence[Candidate]], set[Candidate]],
    count: int,
) -> list[list[Candidate]]:
    """Weakens a memory's votes while a translation has a fault, or a match has misled it. A misled one never stays."""
    latest = {index: own for index, own in enumerate(found) if own[0].result.datastore}
    kept: dict[int, list[Candidate]] = {}
    for weakening in (0, *_WEAKER_VOTES):
        if not latest:
            break
        if weakening:
            prompts = [own[0].prompt for own in latest.values()]
            latest = dict(zip(latest, search(prompts, count, weakening), strict=True))
        unfair = misled([one for own in latest.values() for one in own[:count]])
        for index, own in latest.items():
            if own[0] not in unfair and (index not in kept or len(faults_of(own[0])) < len(faults_of(kept[index][0]))):
                kept[index] = [one for one in own[:count] if one not in unfair]
        latest = {index: own for index, own in latest.items() if index not in kept or faults_of(kept[index][0])}
    return [kept.get(index, own) for index, own in enumerate(found)]


def _retry(prompt: Prompt, faults: Sequence[Fault], spelling: Spelling) -> Prompt | None:
    """Gives the prompt with the stand-ins that the faults propose, or None if they propose nothing new."""
    numbers = free_words(prompt.sentence, [one.word for one in prompt.stand_ins])
    stand_ins = list(prompt.stand_ins)
    for new in filter(None, (fault.stand_in for fault in faults)):
        stand_ins = [one for one in stand_ins if one.end <= new.start or new.end <= one.start]
        stand_ins.append(new._replace(word=new.word or next(numbers, "")))
    if stand_ins == list(prompt.stand_ins):
        return None
    return prompt_for(prompt.sentence, spelling, sorted(stand_ins, key=lambda one: one.start))


def _is_better(new: Candidate, old: Candidate, faults_of: Callable[[Candidate], list[Fault]]) -> bool:
    """Whether it has fewer faults, none of another kind, and has lost no name and few words on the way."""
    new_kinds, old_kinds = ({fault.notice and fault.notice.code for fault in faults_of(one)} for one in (new, old))
    if len(faults_of(new)) >= len(faults_of(old)) or not new_kinds <= old_kinds:
        return False
    if new.prompt is old.prompt and new.result.log_probability < old.result.log_probability - _MOST_DOUBT:
        return False
    if not all(name in new.text for name in copied_names(new.prompt, old.text)):
        return False
    # A stand-in is shorter than its original. And what was longer than its source may have been padded with nonsense.
    saved = len(old.result.source_ids) - len(new.result.source_ids)
    expected = min(len(old.result.tokens), len(old.result.source_ids)) - saved
    return len(new.result.tokens) + 1 >= _LEAST_LENGTH * expected
