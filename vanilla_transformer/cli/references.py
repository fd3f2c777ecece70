"""What `evaluate` and `compare` share: a test corpus, and translations of it from a model or a file."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..errors import UserError
from ..io.directions import Direction, corpus_direction
from ..io.languages import require_languages
from ..io.lines import read_lines
from ..io.pairs import Pair, Report, Selection, column_names


def read_test(
    test: str, translator: Any, source_lang: str | None, target_lang: str | None, columns: str | None
) -> tuple[Direction, list[Pair]]:
    """The languages that are left out are those of the `translator`, if there is one."""
    from ..corpora.sources import open_corpus

    asked = corpus_direction(translator.config, source_lang, target_lang) if translator else (source_lang, target_lang)
    direction = require_languages(*asked)
    pairs = list(open_corpus(test, Selection(*direction, column_names(columns)), "test").pairs(report := Report()))
    for remark in report.remarks():
        print(remark, file=sys.stderr)
    return direction, pairs


def translations_in(path: Path, test: str, pairs: Sequence[Pair]) -> list[str]:
    """A corpus's blank rows are no pairs, though `translate` gives a line for each."""
    lines = list(read_lines(path))
    for found in (lines, [line for line in lines if line.strip()]):
        if len(found) == len(pairs):
            return found
    raise UserError(f"{path} has {len(lines):,} lines but {test} has {len(pairs):,} pairs; they must match.")
