"""Chooses the two columns of a table, or the two keys of a record."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import UserError
from .languages import base_language, best_matches, closeness, is_language, words_of
from .pairs import MissingLanguage, Pair, Report, Selection

_SIDES = ({"source", "src"}, {"target", "tgt", "trg"})
_TEXT_WORDS = {"text", "string", "sentence", "segment", "term"}
_LANGUAGE_WORDS = {"lang", "language"}
_HOW_TO_CHOOSE = "name one column after each language or, except in a memory, choose two with --columns."


@dataclass(frozen=True)
class Columns:
    """Indices of the two texts, and of two columns that give each row's languages, if there are such."""

    source: int
    target: int
    languages: tuple[int, int] | None = None

    @property
    def needed(self) -> int:
        return max(self.source, self.target, *(self.languages or ())) + 1

    def pair(self, cells: Sequence[str], selection: Selection, report: Report) -> Pair | None:
        pair = Pair(cells[self.source], cells[self.target])
        if self.languages is None:
            return pair
        stated = [cells[index] for index in self.languages]
        if all(map(closeness, stated, selection.languages)):
            return pair
        if all(map(closeness, reversed(stated), selection.languages)):
            return Pair(pair.target, pair.source)
        report.skipped["rows in other languages"] += 1
        return None


def named_columns(names: Sequence[str], selection: Selection, place: str) -> Columns | None:
    """The columns, if `names` clearly names both of them."""
    if selection.columns and not numbers_columns(selection):
        folded = [name.strip().casefold() for name in names]
        found = [[i for i, name in enumerate(folded) if name == wanted.casefold()] for wanted in selection.columns]
    else:
        found = [best_matches(names, language, selection.languages) for language in selection.languages]
        if not all(found) or found[0] == found[1]:
            found = [_side_columns(names, side, _TEXT_WORDS, bare=True) for side in _SIDES]
            stated = [_side_columns(names, side, _LANGUAGE_WORDS, bare=False) for side in _SIDES]
            if all(len(indices) == 1 for indices in found + stated):
                return Columns(found[0][0], found[1][0], (stated[0][0], stated[1][0]))
            if selection.by_name:
                return None
    if not all(found):
        return None
    for indices in found:
        if len(indices) > 1 and not numbers_columns(selection):
            rivals = " and ".join(repr(names[index]) for index in indices)
            raise UserError(f"{place}: both {rivals} could be meant; {_HOW_TO_CHOOSE}")
    return Columns(found[0][0], found[1][0])


def _side_columns(names: Sequence[str], side: set[str], kinds: set[str], bare: bool) -> list[int]:
    spellings = {word + kind for word in side for kind in kinds} | (side if bare else set())
    return [index for index, name in enumerate(names) if "".join(words_of(name)) in spellings]


def numbers_columns(selection: Selection) -> bool:
    return bool(selection.columns) and all(column.isdecimal() for column in selection.columns)


def choose_columns(names: Sequence[str], selection: Selection, place: str, report: Report) -> tuple[Columns, bool]:
    """The columns to read, and whether `names` looks like a header and not like the first pair."""
    named = named_columns(names, selection, place)
    listed = ", ".join(repr(name[:30]) for name in names[:10])
    if numbers_columns(selection):
        source, target = (int(column) - 1 for column in selection.columns)
        if not {source, target} <= set(range(len(names))):
            raise UserError(f"{place}: --columns must be between 1 and {len(names)}, the number of columns.")
        return Columns(source, target), named is not None
    if named:
        return named, True
    if selection.columns:
        raise UserError(f"{place}: the columns {' and '.join(selection.columns)} are not both among {listed}.")
    if selection.by_name:
        raise MissingLanguage(
            f"{place}: with several pairs of languages, columns must be named after theirs; found {listed}."
        )
    if len(names) < 2:
        raise UserError(f"{place}: found 1 column, expected 2: one for each language. If this is a title, remove it.")

    # "français, French" is a pair: it names one language in two.
    is_pair = not is_language(names[0]) or not is_language(names[1])
    is_pair &= any(all(closeness(name, own, selection.languages) for name in names) for own in selection.languages)
    source_at, target_at = ([] if is_pair else best_matches(names, language) for language in selection.languages)
    if (matched := source_at or target_at) and len(names) == 2 and not is_language(names[1 - matched[0]]):
        source = matched[0] if source_at else 1 - matched[0]
        report.note(
            f"{place}: took {listed} for the names of the columns, so column {source + 1} is "
            f"{selection.source_lang}; if that row is a pair, add a header row such as {','.join(selection.languages)}"
        )
        return Columns(source, 1 - source), True
    if matched or set(map(base_language, selection.languages)) <= set(map(base_language, names)):  # other regions
        missing = selection.target_lang if source_at else selection.source_lang
        raise UserError(f"{place}: no column for {missing!r} among {listed}; {_HOW_TO_CHOOSE}")
    report.note(
        f"{place}: no column is named after the languages, so the first is read as "
        f"{selection.source_lang} and the second as {selection.target_lang}"
    )
    return Columns(0, 1), False
