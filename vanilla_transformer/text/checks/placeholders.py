"""Each stand-in must come back once. Its original then takes its place."""

from collections.abc import Iterator

import regex

from ..candidate import Candidate, Edit
from ..inline import Span
from ..notices import Notice
from ..prompt import StandIn
from ..rules import AND
from .fault import Fault

_UNNUMBERED = regex.compile(r"%[^$(<{%]*[a-z@]|\{(?::[^{}]*)?\}")
_SWAPPED = Notice(
    "swapped-placeholders",
    "Placeholders without a name or number have changed their order; number them, as in %1$s or {0}.",
)


def placeholder_faults(candidate: Candidate) -> Iterator[Fault]:
    """A name may be dropped, or spelt in another script, where a number is not."""
    for stand_in in candidate.prompt.stand_ins:
        is_ampersand = isinstance(stand_in.original, Span) and stand_in.original.sample == AND  # it comes back as "and"
        if stand_in.original and stand_in.word and not is_ampersand and candidate.find(stand_in) is None:
            yield Fault(None, None if stand_in.word.isdecimal() else stand_in._replace(word=""))


def restore_placeholders(candidate: Candidate) -> list[StandIn]:
    """Adds an edit for each stand-in that is found, and gives the others."""
    lost, order = [], []
    for stand_in in candidate.prompt.stand_ins:
        original = stand_in.original
        stretch = candidate.find(stand_in) if original else None
        if original and stretch and candidate.is_free(stretch):
            candidate.edits.append(Edit(stand_in.start, original, stretch))
            order += [stretch] if isinstance(original, Span) and _UNNUMBERED.fullmatch(original.text) else []
        elif original:
            lost.append(stand_in)
    if order != sorted(order):
        candidate.notices.append(_SWAPPED)
    return lost


def restore_by_links(candidate: Candidate, lost: StandIn) -> None:
    """The original takes the place of whatever the model made of its stand-in."""
    assert lost.original is not None
    candidate.edits.append(Edit(lost.start, lost.original, candidate.words_for(lost.start, lost.end)))
