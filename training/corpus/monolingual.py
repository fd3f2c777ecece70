"""Text in the target language alone, one sentence on each line."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from vanilla_transformer.errors import UserError
from vanilla_transformer.io.lines import read_lines
from vanilla_transformer.io.pairs import Report

from .clean import OVER_LONG
from .prepare import Preparation


def _folded(text: str) -> str:
    return "".join(text.split()).casefold()


class Monolingual:
    """Reads the files once, so that a fault in them is found before any training."""

    def __init__(self, paths: Sequence[Path], part: Preparation) -> None:
        self.paths, self.max_length = paths, part.recipe.data.max_length
        self.validation = {_folded(text) for pair in part.validation for text in pair}
        self.characters, self.report, digest = 0, [], hashlib.sha256()
        for path in paths:
            for sentence in self._read(path, report := Report()):
                digest.update(sentence.encode() + b"\n")
                self.characters += len(sentence)
            if not report.kept:
                reasons = "".join(f"; {remark}" for remark in report.remarks())
                raise UserError(f"{path}: this --monolingual file is empty: it has no sentence to use{reasons}.")
            self.report += [f"{path}: {report.read:,} sentences read, {report.kept:,} kept"]
            self.report += [f"  {remark}" for remark in report.remarks()]
        self.digest = digest.hexdigest()

    def __iter__(self) -> Iterator[str]:
        return (sentence for path in self.paths for sentence in self._read(path, Report()))

    def _read(self, path: Path, report: Report) -> Iterator[str]:
        for sentence in filter(None, map(str.strip, read_lines(path))):
            report.read += 1
            if _folded(sentence) in self.validation:
                report.dropped["also in validation"] += 1
            elif 0 < self.max_length <= sentence.count(" ") + 1:
                report.dropped[OVER_LONG] += 1
            else:
                yield sentence
