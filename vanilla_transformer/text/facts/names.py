"""Finds the names that a model has only half copied, and tells them from those that it has translated."""

import functools
import itertools
import unicodedata
from dataclasses import replace
from difflib import SequenceMatcher

import regex

from ...io.languages import base_language, locale_of
from ..best_variant import Choice
from ..prepare.segments import Segment
from ..prepare.shields import Kind, Span
from ..prepare.spelling import Spelling
from ..prepare.stand_ins import StandIn
from .numbers import Languages

_CAPITALISED = regex.compile(r"(?<![\p{L}\p{M}\d])(?:O['’])?\p{Lu}{1,3}\p{Ll}[\p{L}\p{M}]*+(?!\d)")
_OPENING = regex.compile(r"""(?<=^\P{L}*|[:"«“]\s?)""")
_CAPITALISE_NOUNS = "de", "lb"
_SHORTEST, _LONGEST, _LEAST_LIKENESS = 4, 40, 0.55
_ENDING = 3  # letters, which a language may spell in its own way
_INTACT = 0.7  # of a name, around a letter or two that were changed


def _folded(word: str) -> str:
    return regex.sub(r"\p{M}", "", unicodedata.normalize("NFD", word.lower()))


def _shared_start(one: str, other: str) -> int:
    return len(list(itertools.takewhile(bool, map(str.__eq__, one, other))))


@functools.cache
def _places(language: str | None) -> frozenset[str]:
    """The words of its names for countries, cities and languages."""
    if (locale := locale_of(language)) is None:
        return frozenset()
    cities = (zone.get("city") or key.rpartition("/")[2] for key, zone in locale.time_zones.items())
    names = " ".join([*locale.territories.values(), *locale.languages.values(), *cities])
    return frozenset(regex.findall(r"\p{L}+", names.lower()))


def _is_miscopied(name: str, copy: str, spelling: Spelling, languages: Languages, may_be_plain: bool = False) -> bool:
    """A bad copy is the name with one slip. Any other change is a translation, as is a place's or a common word's.

    A word that would have its capital anyway `may_be_plain`, and counts only if a long piece is lost or doubled.
    """
    old, new = _folded(name), _folded(copy)
    if old == new or (name.lower() in _places(languages[0]) and name.lower() not in _places(languages[1])):
        return False
    if old.startswith(new) and len(old) - len(new) > 1 and not may_be_plain:
        return not spelling.is_token(name)
    if spelling.is_token(name) or spelling.is_token(copy) or copy.lower() in _places(languages[1]):
        return False
    start, end = _shared_start(old, new), _shared_start(old[::-1], new[::-1])
    slipped = abs(len(old) - len(new)) if start + end >= min(len(old), len(new)) else 0  # left out, or written twice
    if may_be_plain:
        return slipped > 2
    return slipped > 1 or (end >= _ENDING and len(new) <= len(old) and start + end >= _INTACT * len(old))


def with_names_whole(segment: Segment, choice: Choice, spelling: Spelling, languages: Languages) -> Choice:
    """A bad copy becomes a stand-in for its name, and so is put right with the others. No search is needed."""
    variant, (source, origins) = choice.variant, choice.variant.source
    names = [] if variant.in_capitals else list(_CAPITALISED.finditer(source))
    taken = {
        *(name[0] for name in names),
        *(word for one in variant.stand_ins for word in _CAPITALISED.findall(" ".join(one.forms))),
    }
    taken |= {word for term in segment.terms for target in term.targets for word in _CAPITALISED.findall(target)}
    copies: dict[str, regex.Match] = {}
    for output in choice.outputs if names else ():
        written = _CAPITALISED.findall(output.text)
        new = [word for word in written if word not in taken and len(word) <= _LONGEST]
        lost = (
            [name for name in names if _SHORTEST <= len(name[0]) <= _LONGEST and name[0] not in written] if new else []
        )
        pairs = [(SequenceMatcher(None, name[0], copy).ratio(), name, copy) for name in lost for copy in new]
        for likeness, name, copy in sorted(pairs, key=lambda pair: -pair[0]):
            if likeness >= _LEAST_LIKENESS and name in lost and copy in new:
                lost.remove(name)
                new.remove(copy)
                may_be_plain = base_language(languages[0]) in _CAPITALISE_NOUNS or _OPENING.match(source, name.start())
                if _is_miscopied(name[0], copy, spelling, languages, bool(may_be_plain)):
                    copies.setdefault(copy, name)
    stand_ins = [
        StandIn(Span(origins[name.start()], origins[name.end() - 1] + 1, Kind.NAME), name[0], (copy,))
        for copy, name in copies.items()
    ]
    return Choice(replace(variant, stand_ins=(*variant.stand_ins, *stand_ins)), choice.outputs) if copies else choice
