"""Two text files whose lines correspond."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from vanilla_transformer.errors import UserError
from vanilla_transformer.io.lines import read_lines
from vanilla_transformer.io.pairs import Pair, Report


def _count_lines(path: Path) -> tuple[int, int]:
    """All lines, and the lines up to the last one with text."""
    total = with_text = 0
    for total, line in enumerate(read_lines(path), 1):
        if line and not line.isspace():
            with_text = total
    return total, with_text


def read_aligned(source_path: Path, target_path: Path, report: Report) -> Iterator[Pair]:
    (sources, source_text), (targets, target_text) = _count_lines(source_path), _count_lines(target_path)
    # Blank lines at the very end shift nothing.
    if sources != targets and source_text != target_text:
        raise UserError(
            f"{source_path} has {sources} lines but {target_path} has {targets}; "
            "line N of one must be the translation of line N of the other."
        )
    for source, target in itertools.zip_longest(read_lines(source_path), read_lines(target_path), fillvalue=""):
        if source.strip() or target.strip():
            yield Pair(source, target)
        else:
            report.skipped["blank rows"] += 1
