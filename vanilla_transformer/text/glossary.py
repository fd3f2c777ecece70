"""Terms and the translations that they must get."""

import functools
import os
import unicodedata
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import regex
from babel.units import format_unit

from ..errors import UserError
from ..io.delimited import read_table
from ..io.languages import LETTER, locale_of, lower
from ..io.pairs import Report, Selection
from .inline import Copied, Kind

MAX_TERM_CHARACTERS = 200
LONGEST_ENDING = 3  # letters that a plural may add to a word
SHORTEST_STEM = 3
_WORD = regex.compile(rf"{LETTER}+|[^\S\p{{Zs}}]|[^\s\p{{Cf}}]\p{{M}}*+")
_COMPOUND = regex.compile(r"-\p{Ll}")
_ALIKE = str.maketrans({"’": "'", "œ": "oe", "Œ": "OE", **dict.fromkeys("‐‑–", "-")})
GlossarySource = str | os.PathLike | Mapping[str, str] | Iterable[tuple[str, str]]


class _Entry(NamedTuple):
    source: str
    targets: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Term(Copied):
    """A glossary's term where it stands in a text. Unless it is exact, it is a plural or starts a compound."""

    source: str = ""
    targets: tuple[str, ...] = ()  # any one will do
    is_exact: bool = True


def _words(text: str) -> tuple[str, ...]:
    return tuple(_plain(word) for word in _WORD.findall(text))


def _plain(word: str) -> str:
    return word if word.isascii() else unicodedata.normalize("NFC", word).translate(_ALIKE)


@functools.cache
def _plural_endings(language: str | None) -> list[str]:
    """Those that CLDR's names of units have, shortest first. Another ending may make another word."""
    locale, endings = locale_of(language), set[str]()
    for unit in locale.unit_display_names if locale else ():
        singular, *plurals = (format_unit(count, str(unit), locale=locale).lower().split() for count in (1, 2, 5))
        pairs = (pair for plural in plurals for pair in zip(singular, plural, strict=False))
        endings.update({many[len(one) :] for one, many in pairs if many.startswith(one)})
    return sorted((ending for ending in endings if ending.isalpha() and len(ending) <= LONGEST_ENDING), key=len)


def _stems(word: str, language: str | None) -> list[str]:
    """The word itself, and what its singular could be."""
    singulars = (word.removesuffix(ending) for ending in _plural_endings(language) if word.endswith(ending))
    return [word, *(stem for stem in singulars if len(stem) >= SHORTEST_STEM)]


@dataclass
class _Node:
    """The terms as a tree of their words, in lower case."""

    following: dict[str, "_Node"] = field(default_factory=dict)
    entries: dict[tuple[str, ...], _Entry] = field(default_factory=dict)  # by their words if in capitals, else by ()


class Glossary:
    """Matches whole words in any case, the longest term first. A term in capitals, such as WHO, matches only so."""

    def __init__(self, pairs: Iterable[tuple[str, str]], language: str | None = None) -> None:
        self._root, self._language = _Node(), language
        for source, target in pairs:
            if not (isinstance(source, str) and isinstance(target, str) and source.strip() and target.strip()):
                raise UserError(f"A glossary term needs text on both sides, but one is {source!r} = {target!r}.")
            if max(len(source), len(target)) > MAX_TERM_CHARACTERS:
                raise UserError(f"The glossary term {source[:40]!r} has over {MAX_TERM_CHARACTERS} characters.")
            source, target = (unicodedata.normalize("NFC", " ".join(side.split())) for side in (source, target))
            node, words = self._root, _words(source)
            for word in words:
                node = node.following.setdefault(self._folded(word), _Node())
            key = words if source.isupper() else ()
            known = node.entries.get(key, _Entry(source, ()))
            node.entries[key] = known._replace(targets=tuple(dict.fromkeys([*known.targets, target])))

    def __bool__(self) -> bool:
        return bool(self._root.following)

    def _folded(self, word: str) -> str:
        return lower(word, self._language).casefold()

    def find(self, text: str) -> Iterator[tuple[int, int, Term]]:
        matches, done = list(_WORD.finditer(text)), 0
        words = [_plain(match[0]) for match in matches]
        for first in range(len(words)):
            found = list(self._terms_from(words, first, first, self._root, True)) if first >= done else []
            if found:
                done, term = max(found, key=lambda one: (one[0], one[1].is_exact))
                end = matches[done - 1].end()
                yield matches[first].start(), end, replace(term, is_exact=False) if _COMPOUND.match(text, end) else term

    def _terms_from(
        self, words: Sequence[str], first: int, index: int, node: _Node, is_exact: bool
    ) -> Iterator[tuple[int, Term]]:
        """Gives each term that starts at `first` and leads through `node`, with the index of its end."""
        entry = node.entries and (node.entries.get(tuple(words[first:index])) or node.entries.get(()))
        if entry:
            yield index, Term(Kind.TERM, source=entry.source, targets=entry.targets, is_exact=is_exact)
        stems = _stems(self._folded(words[index]), self._language) if index < len(words) else []
        for stem in filter(node.following.__contains__, stems):
            yield from self._terms_from(words, first, index + 1, node.following[stem], is_exact and stem == stems[0])


def read_glossary(
    path: Path, source_lang: str | None, target_lang: str | None, report: Report, columns: tuple[str, ...] = ()
) -> list[tuple[str, str]]:
    """A CSV or TSV file, read as a corpus would be. `report` learns of rows that give no term."""
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".tbx", ".tmx", ".json"):
        raise UserError(f"{path}: a glossary is a CSV or TSV file; save it as one.")
    pairs, selection = [], Selection(source_lang or "source", target_lang or "target", columns)
    for pair in read_table(path, selection, report, "," if ".csv" in path.name.lower() else "\t"):
        if pair.source.strip() and pair.target.strip():
            pairs.append((pair.source, pair.target))
        else:
            report.skipped["rows with an empty side"] += 1
    if not pairs:
        raise UserError(f"{path}: the glossary has no term for {' to '.join(selection.languages)}.")
    return pairs


def term_pairs(given: GlossarySource | None, *languages: str | None) -> Iterable[tuple[str, str]]:
    if not isinstance(given, str | os.PathLike):
        return given.items() if isinstance(given, Mapping) else given or ()
    pairs = read_glossary(Path(given), languages[0], languages[1], report := Report())
    del report.skipped["blank rows"]
    report.notes = [note for note in report.notes if "if that row is a pair" in note]
    for remark in report.remarks():
        warnings.warn(f"{given}: {remark.removeprefix(f'{given}:')}", stacklevel=5)
    return pairs
