"""Finds what a CORPUS argument means, and picks its reader."""

import functools
import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from vanilla_transformer.errors import UserError
from vanilla_transformer.hub.folders import is_hub_id
from vanilla_transformer.io.delimited import read_table
from vanilla_transformer.io.languages import best_matches
from vanilla_transformer.io.pairs import Pair, Report, Selection

from .aligned import read_aligned
from .records import read_json, read_parquet
from .tmx import read_tmx

_READERS: dict[str, Callable[[Path, Selection, Report], Iterator[Pair]]] = {
    ".tsv": functools.partial(read_table, usual_separator="\t"),
    ".txt": functools.partial(read_table, usual_separator="\t"),
    ".csv": functools.partial(read_table, usual_separator=","),
    ".jsonl": read_json,
    ".json": read_json,
    ".tmx": read_tmx,
    ".parquet": read_parquet,
}


def _kind_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


@dataclass(frozen=True)
class Corpus:
    name: str
    files: tuple[Path, ...]
    reader: Callable[[Report], Iterator[Pair]]

    def pairs(self, report: Report) -> Iterator[Pair]:
        """Every complete pair, as it is written. A corpus without any is an error."""
        before = report.read
        for pair in self.reader(report):
            report.read += 1
            yield pair
        if report.read == before:
            raise UserError("; ".join([f"{self.name} is empty: it holds no sentence pairs", *report.remarks()]) + ".")

    @property
    def kind(self) -> str:
        """The ending of its file, which decides how the content is read."""
        return _kind_of(self.files[0])

    @functools.cached_property
    def digest(self) -> str:
        """Depends on the content alone, so a corpus can be moved."""
        digest = hashlib.sha256()
        for path in self.files:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()


def open_corpus(spec: str, selection: Selection, role: str = "train") -> Corpus:
    """`role` ("train", "valid" or "test") chooses the split of a dataset."""
    path = Path(spec)
    reader = _READERS.get(_kind_of(path))
    if path.is_file() and reader:
        return Corpus(spec, (path,), functools.partial(reader, path, selection))
    sides = [_side_of(path, language) for language in selection.languages]
    if sides[0] and sides[1] and sides[0] != sides[1]:
        return Corpus(spec, (sides[0], sides[1]), functools.partial(read_aligned, sides[0], sides[1]))
    if path.is_file():
        raise UserError(
            f"{spec}: a corpus file ends in {', '.join(_READERS)}. For two aligned files such as "
            f"train.{selection.source_lang} and train.{selection.target_lang}, give their common prefix: train."
        )
    if not any(sides) and not reader and _may_be_dataset(spec.split(":")[0]):
        from .hub import open_dataset, read_dataset  # importing datasets takes seconds

        dataset = open_dataset(spec, selection, role)
        files = tuple(Path(file["filename"]) for file in dataset.cache_files)
        return Corpus(spec, files, functools.partial(read_dataset, dataset, spec, selection))
    missing = [f"{spec}.{language}" for language, side in zip(selection.languages, sides, strict=True) if not side]
    raise UserError(f"{spec if reader else ' and '.join(missing)}: no such file.")


def _may_be_dataset(name: str) -> bool:
    return Path(name).is_dir() or is_hub_id(name)


def _side_of(prefix: Path, language: str) -> Path | None:
    """The file PREFIX.LANGUAGE, perhaps gzipped."""
    if not prefix.parent.is_dir():
        return None
    start = prefix.name + "."
    files = sorted(path for path in prefix.parent.iterdir() if path.name.startswith(start) and path.is_file())
    endings = [path.name.removeprefix(start).removesuffix(".gz") for path in files]
    found = best_matches(["" if "." in ending else ending for ending in endings], language)
    if len({endings[index] for index in found}) > 1:
        raise UserError(f"Both {files[found[0]]} and {files[found[-1]]} could be {language!r}; name one exactly.")
    return files[found[0]] if found else None
