"""Corpora made of records, flat or nested under "translation": JSON, JSON Lines and Parquet."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ..errors import UserError
from ..io.columns import Columns, choose_columns, named_columns
from ..io.lines import MAX_LINE_BYTES, decode, open_bytes, read_lines
from ..io.pairs import Pair, Report, Selection

MAX_JSON_DOCUMENT_BYTES = 2**28
_MAX_KEY_LAYOUTS = 1000


def pairs_of_records(records: Iterable[tuple[str, Any]], selection: Selection, report: Report) -> Iterator[Pair]:
    """`records` gives each record after its place, for messages."""
    wanted: list[str] = []  # the two keys that the first usable record settled on
    layouts: dict[tuple[str, ...], Columns | None] = {}
    for place, record in records:
        fields = _fields(record, place)
        keys = tuple(fields)
        if keys not in layouts:
            if len(layouts) > _MAX_KEY_LAYOUTS:
                layouts.clear()
            named = named_columns(keys, selection, place)
            if not wanted and (named or (len(keys) > 1 and not selection.by_name)):
                chosen = layouts[keys] = choose_columns(keys, selection, place, report)[0]
                wanted = [keys[chosen.source], keys[chosen.target]]
            elif wanted and set(wanted) <= set(keys) and not (named and named.languages):
                layouts[keys] = Columns(keys.index(wanted[0]), keys.index(wanted[1]))
            else:
                layouts[keys] = named
        columns, cells = layouts[keys], list(fields.values())
        if columns is None or cells[columns.source] is None or cells[columns.target] is None:
            report.skipped["records that lack one of the languages"] += 1
            continue
        for index in (columns.source, columns.target, *(columns.languages or ())):
            cells[index] = _text(cells[index], keys[index], place)
        if pair := columns.pair(cells, selection, report):
            yield pair


def _fields(record: Any, place: str) -> dict[str, Any]:
    if isinstance(record, list | tuple):
        return {str(number): cell for number, cell in enumerate(record, 1)}
    if not isinstance(record, dict):
        raise UserError(f'{place}: expected a record such as {{"en": "...", "de": "..."}}.')
    for key, value in record.items():
        if isinstance(value, dict) and key.strip().lower() == "translation":
            return value
    return record


def _text(value: Any, key: str, place: str) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise UserError(f"{place}: {key!r} should be text, but is a {type(value).__name__}; see --columns.")
    try:
        return str(value).encode().decode()
    except UnicodeEncodeError:
        raise UserError(f"{place}: {key!r} holds half of a surrogate pair, which is not text.") from None


def _parse(text: str, path: Path, line: int) -> Any:
    def without_repeats(items: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(record := dict(items)) < len(items):
            raise UserError(f"{path}:{line}: a record has the same key twice.")
        return record

    try:
        # Numbers stay as they were typed. NaN is how pandas writes a missing cell.
        return json.loads(
            text, parse_int=str, parse_float=str, parse_constant=lambda _: None, object_pairs_hook=without_repeats
        )
    except json.JSONDecodeError as error:
        raise UserError(f"{path}:{line + error.lineno - 1}: this is not valid JSON ({error.msg}).") from None
    except RecursionError:
        raise UserError(f"{path}:{line}: the JSON is nested deeper than the limit of about 1,000 levels.") from None


def _has_record_lines(path: Path) -> bool:
    """Names do not tell JSON from JSON Lines: either is often saved under the other's."""
    with open_bytes(path) as stream:
        first, _, rest = stream.read(MAX_LINE_BYTES + 2).strip().replace(b"\r", b"\n").partition(b"\n")
    # A document's first line leaves a bracket open, or is all there is.
    return bool(rest) and first.rstrip().endswith((b"}", b"]")) and not rest.lstrip().startswith((b",", b"]"))


def _json_records(path: Path, report: Report) -> Iterator[tuple[str, Any]]:
    if _has_record_lines(path):
        for number, line in enumerate(read_lines(path), 1):
            if line.strip():
                yield f"{path}:{number}", _parse(line, path, number)
            else:
                report.skipped["blank rows"] += 1
        return
    with open_bytes(path) as stream:
        data = stream.read(MAX_JSON_DOCUMENT_BYTES + 1)
    if len(data) > MAX_JSON_DOCUMENT_BYTES:
        raise UserError(f"{path}: one JSON document may have 256 MiB; save it as JSON Lines, which has no limit.")
    text = decode(data, path)
    for number, record in enumerate(_document_records(_parse(text, path, 1), path) if text.strip() else [], 1):
        yield f"{path}, record {number}", record


def _document_records(document: Any, path: Path) -> list[Any]:
    if isinstance(document, list):
        return [document] if document and all(isinstance(cell, str) for cell in document) else document
    lists = {key: value for key, value in _fields(document, str(path)).items() if isinstance(value, list) and value}
    tables = [value for value in lists.values() if isinstance(value[0], dict | list)]
    if len(tables) > 1:
        raise UserError(f"{path}: found several lists of records ({', '.join(lists)}); save the one to read alone.")
    if tables:  # {"data": [...]}
        return tables[0]
    if len(lists) < 2:
        return [document]
    if len({len(value) for value in lists.values()}) > 1:  # {"en": [...], "de": [...]}
        counts = ", ".join(f"{key} has {len(value)}" for key, value in lists.items())
        raise UserError(f"{path}: the lists differ in length: {counts}.")
    return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]


def read_json(path: Path, selection: Selection, report: Report) -> Iterator[Pair]:
    return pairs_of_records(_json_records(path, report), selection, report)


def pairs_of_batches(batches: Iterable[Any], name: object, selection: Selection, report: Report) -> Iterator[Pair]:
    """`batches` are Arrow tables or record batches from the corpus called `name`."""
    rows = (row for batch in batches for row in batch.to_pylist())
    return pairs_of_records(((f"{name}, row {n}", row) for n, row in enumerate(rows, 1)), selection, report)


def read_parquet(path: Path, selection: Selection, report: Report) -> Iterator[Pair]:
    import pyarrow.parquet  # it is slow to import

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            yield from pairs_of_batches(file.iter_batches(batch_size=4096), path, selection, report)
    except (pyarrow.ArrowException, UnicodeDecodeError) as error:
        raise UserError(f"{path}: cannot read this as Parquet ({error}).") from None
