"""Terms and the translations that they must get."""

import functools
import os
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import regex

from ...errors import UserError
from ...io.delimited import read_table
from ...io.languages import LETTER, capitalised
from ...io.lines import LINE_BREAKS
from ...io.pairs import Report, Selection

MAX_TERM_CHARACTERS = 200
_UNIT = regex.compile(rf"{LETTER}+|\S")
_ALIKE = str.maketrans({"’": "'", "œ": "oe", "Œ": "OE", **dict.fromkeys("‐‑–", "-")})
GlossarySource = str | os.PathLike | Mapping[str, str] | Iterable[tuple[str, str]]


class Term(NamedTuple):
    """A glossary's term where it stands in a text. Any one of `targets` will do."""

    start: int
    end: int
    targets: tuple[str, ...]


def _plain(text: str) -> str:
    return unicodedata.normalize("NFC", " ".join(text.split())).translate(_ALIKE)


def _key(units: Iterable[str]) -> str:
    return _plain(" ".join(units))


class Glossary:
    """Matches whole words in any case, the longest term first. A term in capitals, such as WHO, matches only so."""

    def __init__(self, pairs: Iterable[tuple[str, str]] = ()) -> None:
        self._targets: dict[str, tuple[str, ...]] = {}
        self._lengths: dict[str, set[int]] = {}  # by a term's first word
        for source, target in pairs:
            if not (isinstance(source, str) and isinstance(target, str) and source.strip() and target.strip()):
                raise UserError(f"A glossary term needs text on both sides, but one is {source!r} = {target!r}.")
            if max(len(source), len(target)) > MAX_TERM_CHARACTERS:
                raise UserError(f"The glossary term {source[:40]!r} has over {MAX_TERM_CHARACTERS} characters.")
            units = _UNIT.findall(source)
            key = _key(units) if source.isupper() else _key(units).casefold()
            target = unicodedata.normalize("NFC", " ".join(target.split()))
            self._targets[key] = tuple(dict.fromkeys([*self._targets.get(key, ()), target]))
            self._lengths.setdefault(_plain(units[0]).casefold(), set()).add(len(units))

    def __bool__(self) -> bool:
        return bool(self._targets)

    def find(self, text: str) -> list[Term]:
        text = LINE_BREAKS.sub(lambda breaks: "\0" * len(breaks[0]), text)  # no term goes on across one
        matches, terms, done = list(_UNIT.finditer(text)), [], 0
        units = [match[0] for match in matches]
        for index, unit in enumerate(units):
            lengths = self._lengths.get(_plain(unit).casefold(), ()) if index >= done else ()
            for length in sorted((length for length in lengths if index + length <= len(units)), reverse=True):
                key = _key(units[index : index + length])
                if targets := self._targets.get(key) or self._targets.get(key.casefold()):
                    done = index + length
                    terms.append(Term(matches[index].start(), matches[done - 1].end(), targets))
                    break
        return terms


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


@functools.lru_cache(maxsize=4096)
def whole_word(*forms: str) -> regex.Pattern:
    """Finds any of `forms` where it is no part of a longer word."""

    def bounded(form: str) -> str:
        before, after = (regex.match(LETTER, edge) for edge in (form[0], form[-1]))
        return f"(?<!{LETTER})" * bool(before) + regex.escape(form) + f"(?!{LETTER})" * bool(after)

    return regex.compile("|".join(map(bounded, forms)))


def missing_terms(terms: Sequence[Term], translation: str) -> list[str]:
    """The terms that `translation` has less often than its source. The first word may have a capital."""
    missing, first_word = [], regex.search(r"\w|$", translation).start()
    for targets, count in Counter(term.targets for term in terms).items():
        matches = whole_word(*targets, *map(capitalised, targets)).finditer(translation)
        if sum(match[0] in targets or match.start() <= first_word for match in matches) < count:
            missing.append(targets[0])
    return missing
