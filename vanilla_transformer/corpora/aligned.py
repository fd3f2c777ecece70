"""Two text files whose lines correspond."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from ..errors import UserError
from ..io.lines import read_lines
from ..io.pairs import Pair, Report


def _count_lines(path: Path) -> tuple[int, int]:
    """All lines, and the lines up to the last one with text."""
    total = with_text = 0
    for total, line in enumerate(read_lines(path), 1):
        if line and not line.isspace():
            with_text = total
    return total, with_text


class AlignedFiles:
    """Their lines are counted before the first reading, and not again."""

    def __init__(self, source_path: Path, target_path: Path) -> None:
        self._paths, self._is_checked = (source_path, target_path), False

    def _check(self) -> None:
        (sources, source_text), (targets, target_text) = map(_count_lines, self._paths)
        # Blank lines at the very end shift nothing.
        if sources != targets and source_text != target_text:
            raise UserError(
                f"{self._paths[0]} has {sources} lines but {self._paths[1]} has {targets}; "
                "line N of one must be the translation of line N of the other."
            )
        self._is_checked = True

    def read(self, report: Report) -> Iterator[Pair]:
        if not self._is_checked:
            self._check()
        for source, target in itertools.zip_longest(*map(read_lines, self._paths), fillvalue=""):
            if source.strip() or target.strip():
                yield Pair(source, target)
            else:
                report.skipped["blank rows"] += 1
