"""TSV and CSV files, as programs and spreadsheets write them."""

import csv
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from ..errors import UserError
from .columns import choose_columns, named_columns
from .lines import MAX_LINE_BYTES, read_lines
from .pairs import Pair, Report, Selection

SEPARATORS = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars"}
_HEADER_WITHIN_ROWS = 10
_SAMPLE_ROWS = 200
_EXCEL_HINT = re.compile(r'"?sep=(.)"?', re.IGNORECASE)
# The csv module ends a row at a bare CR. Decoded UTF-8 never holds a surrogate, so one can stand in for it.
_CR_STAND_IN = "\udc0d"

Row = tuple[int, list[str]]


def _csv_rows(path: Path, separator: str) -> Iterator[tuple[int, list[str], str]]:
    """Line number, cells and raw text of each row, with quoting as in RFC 4180."""
    raw: list[str] = []

    def lines() -> Iterator[str]:
        size = 0
        for line in read_lines(path):
            size = len(line) + (size if raw else 0)
            if size > MAX_LINE_BYTES:
                raise csv.Error("the row is longer than the limit of 1 MiB")
            raw.append(line)
            yield line.replace("\r", _CR_STAND_IN) + "\n"

    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    first = next((line for line in itertools.islice(read_lines(path), _HEADER_WITHIN_ROWS) if separator in line), "")
    typed_with_spaces = separator != "\t" and 0 < first.count(separator) == first.count(separator + " ")
    typed_with_spaces &= not first.startswith('"') or f'"{separator} ' in first
    number = 1
    try:
        for cells in csv.reader(lines(), delimiter=separator, strict=True, skipinitialspace=typed_with_spaces):
            yield number, [cell.replace(_CR_STAND_IN, "\r") for cell in cells], "\n".join(raw)
            number += len(raw)
            raw.clear()
    except csv.Error as error:
        raise _BadQuoting(f"{path}:{number}: a quoted cell is not closed properly ({error}).") from None


class _BadQuoting(UserError):
    pass


def _tabs_are_quoted(path: Path, report: Report) -> bool:
    """Most TSV files keep quotation marks as text, while spreadsheets and pandas quote cells as in CSV.

    A file counts as quoted if every row is well-formed that way and something shows that a program did it.
    """
    escapes = bare_cells = bare_commas = quoted_cells = needless_quotes = False
    width = 0
    try:
        for _, cells, raw in _csv_rows(path, "\t"):
            width = max(width, len(cells))
            if '"' not in raw:
                bare_cells, bare_commas = bare_cells or len(cells) > 1, bare_commas or "," in raw
                continue
            if len(cells) < width:  # an opening quotation mark swallowed a tab
                return False
            lines = raw.strip("\r\n").split("\n")
            if lines[1:] and all(0 < line.count("\t") == width - 1 for line in lines):  # or the end of a whole row
                return False
            for cell in filter(None, cells):
                quoted = '"' + cell.replace('"', '""') + '"' in raw
                if '"' in cell and not quoted:
                    return False
                escapes |= '"' in cell or "\n" in cell or ("\t" in cell and len(cells) > 1)
                quoted_cells |= quoted
                needless_quotes |= quoted and "," not in cell
                bare_cells |= not quoted and not cell.isdecimal()
                bare_commas |= not quoted and "," in cell
    except _BadQuoting:
        return False
    quoted_as_by_excel = not needless_quotes and not bare_commas  # it quotes exactly the cells with a comma
    is_quoted = quoted_cells and width > 1 and (escapes or not bare_cells or quoted_as_by_excel)
    if quoted_cells and not escapes:
        report.note(f"{path}: quotation marks around whole cells were {'removed' if is_quoted else 'kept as text'}")
    return is_quoted


def _rows(path: Path, separator: str, quoted: bool, report: Report) -> Iterator[Row]:
    if quoted:
        rows = ((number, cells) for number, cells, _ in _csv_rows(path, separator))
    else:
        rows = ((number, line.split(separator)) for number, line in enumerate(read_lines(path), 1))
    for number, cells in rows:
        if not any(cell.strip() for cell in cells):
            report.skipped["blank rows"] += 1
        elif not (number == 1 and _EXCEL_HINT.fullmatch(separator.join(cells))):
            yield number, cells


def _header_index(rows: list[Row], selection: Selection, path: Path) -> int | None:
    for index, (number, cells) in enumerate(rows[:_HEADER_WITHIN_ROWS]):
        if named_columns(cells, selection, f"{path}:{number}"):
            return index
    return None


def _find_separator(path: Path, selection: Selection, usual: str) -> str:
    """The one that reveals a header; failing that, the one that gives the most rows of equal width."""
    if hint := _EXCEL_HINT.fullmatch(next(read_lines(path), "")):
        return hint[1]
    evenness = {}
    for separator in sorted(SEPARATORS, key=lambda separator: separator != usual):
        rows: list[Row] = []
        try:
            rows.extend(itertools.islice(_rows(path, separator, separator != "\t", Report()), _SAMPLE_ROWS))
        except _BadQuoting:
            rows.append((0, []))
        if _header_index(rows, selection, path) is not None:
            return separator
        widths = [len(cells) for _, cells in rows]
        commonest = max((widths.count(width) for width in set(widths) if width > 1), default=0)
        evenness[separator] = commonest / max(1, len(rows))
    if evenness["\t"] >= 0.5:  # sentences hold commas, but hardly ever tabs
        return "\t"
    best = [separator for separator, share in evenness.items() if share == max(evenness.values())]
    if evenness[best[0]] < (1 if usual == "\t" else 0.5):
        return usual
    if len(best) > 1:
        raise UserError(
            f"{path}: the columns could be separated by {' or by '.join(SEPARATORS[separator] for separator in best)}; "
            f"add a header row such as {best[0].join(selection.languages)}"
        )
    return best[0]


def read_table(path: Path, selection: Selection, report: Report, usual_separator: str) -> Iterator[Pair]:
    separator = _find_separator(path, selection, usual_separator)
    if separator != usual_separator:
        report.note(f"{path}: the columns are separated by {SEPARATORS.get(separator, repr(separator))}")
    rows = _rows(path, separator, separator != "\t" or _tabs_are_quoted(path, report), report)
    first_rows = list(itertools.islice(rows, _HEADER_WITHIN_ROWS))
    if not first_rows:
        return
    start = _header_index(first_rows, selection, path) or 0
    if start:
        report.skipped["rows above the header"] += start
    number, names = first_rows[start]
    columns, has_header = choose_columns(names, selection, f"{path}:{number}", report)
    for number, cells in itertools.chain(first_rows[start + has_header :], rows):
        if len(cells) < columns.needed or any(cell.strip() for cell in cells[len(names) :]):
            raise UserError(
                f"{path}:{number}: found {len(cells)} column{'s' * (len(cells) > 1)}, expected {len(names)} "
                f"separated by {SEPARATORS.get(separator, repr(separator))}; mend or remove this row."
            )
        if has_header and cells == names:
            report.skipped["repeated headers"] += 1
        elif pair := columns.pair(cells, selection, report):
            yield pair
