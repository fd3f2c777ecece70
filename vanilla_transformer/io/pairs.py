"""What every corpus reader takes and gives."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from ..errors import UserError

WITH_PLACEHOLDERS = "units with a placeholder that is no text"


class MissingLanguage(UserError):
    """A corpus lacks a language that was asked for. It may well have others."""


class Pair(NamedTuple):
    source: str
    target: str


@dataclass(frozen=True)
class Selection:
    """The two languages to read. `columns` names their columns, or numbers them from 1.

    With `by_name`, a corpus could be in other languages, and so must name its own. With `skips_placeholders`, a unit
    is skipped if its text would lack a placeholder that it has in its file.
    """

    source_lang: str
    target_lang: str
    columns: tuple[str, ...] = ()
    by_name: bool = False
    skips_placeholders: bool = False

    def __post_init__(self) -> None:
        if self.source_lang.lower() == self.target_lang.lower():
            raise UserError(f"The source and target language are both {self.source_lang!r}; give two names.")
        if self.columns and (len(self.columns) != 2 or self.columns[0] == self.columns[1]):
            raise UserError("--columns takes two different names or numbers, as in --columns 2,3.")

    @property
    def languages(self) -> tuple[str, str]:
        return self.source_lang, self.target_lang


def column_names(columns: str | None) -> tuple[str, ...]:
    return tuple(name.strip() for name in columns.split(",")) if columns else ()


@dataclass
class Report:
    """What became of a corpus: rows that were no pair, pairs that were dropped, and choices made for the user."""

    read: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    dropped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    @property
    def kept(self) -> int:
        return self.read - self.dropped.total()

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def remarks(self) -> list[str]:
        skipped = [f"skipped, {reason}: {count:,}" for reason, count in self.skipped.items()]
        return [*self.notes, *skipped, *(f"dropped, {reason}: {count:,}" for reason, count in self.dropped.items())]

    def lines(self) -> list[str]:
        return [f"{self.read:,} pairs read, {self.kept:,} kept", *(f"  {remark}" for remark in self.remarks())]
