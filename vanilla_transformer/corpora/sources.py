"""Finds what a CORPUS argument means, and picks its reader."""

import functools
import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..documents.formats import ENDINGS
from ..errors import UserError
from ..hub.folders import is_hub_id
from ..io.delimited import read_table
from ..io.languages import best_matches
from ..io.pairs import MissingLanguage, Pair, Report, Selection
from ..io.tmx import read_tmx
from .aligned import AlignedFiles
from .catalogues import read_po, read_xliff
from .records import pairs_of_batches, pairs_of_records, read_json, read_parquet

_READERS: dict[str, Callable[[Path, Selection, Report], Iterator[Pair]]] = {
    ".tsv": functools.partial(read_table, usual_separator="\t"),
    ".txt": functools.partial(read_table, usual_separator="\t"),
    ".csv": functools.partial(read_table, usual_separator=","),
    ".jsonl": read_json,
    ".json": read_json,
    ".tmx": read_tmx,
    ".po": read_po,
    **dict.fromkeys(ENDINGS["xliff"], read_xliff),
    ".parquet": read_parquet,
}
_ROLES = {"train": "training", "valid": "validation", "test": "test"}


def _kind_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


@dataclass(frozen=True)
class Corpus:
    """`stamp` stands for all but its files that decides the pairs. `reverses` has them the other way round."""

    name: str
    files: tuple[Path, ...]
    reader: Callable[[Report], Iterator[Pair]]
    stamp: bytes = b""
    reverses: "Corpus | None" = None

    def pairs(self, report: Report) -> Iterator[Pair]:
        """Every complete pair, as it is written. A corpus without any is an error."""
        before = report.read
        for pair in self.reader(report):
            report.read += 1
            yield pair
        if report.read == before:
            reasons = "; ".join([f"{self.name} is empty: it holds no sentence pairs", *report.remarks()])
            raise MissingLanguage(f"{reasons}.")

    def reversed(self) -> "Corpus":
        def read(report: Report) -> Iterator[Pair]:
            return (Pair(target, source) for source, target in self.reader(report))

        return Corpus(self.name, self.files, read, self.stamp + b"reversed", None if self.reverses else self)

    @property
    def kind(self) -> str:
        """The ending of its file, which decides how the content is read."""
        return _kind_of(self.files[0]) if self.files else ""

    @functools.cached_property
    def digest(self) -> str:
        """Depends on the content alone, so a corpus can be moved."""
        digest = hashlib.sha256(self.stamp)
        for path in self.files:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()


def chained(corpora: Sequence[Corpus], name: str | None = None) -> Corpus:
    return Corpus(
        name or " and ".join(corpus.name for corpus in corpora),
        tuple(file for corpus in corpora for file in corpus.files),
        lambda report: (pair for corpus in corpora for pair in corpus.reader(report)),
        b"".join(corpus.stamp for corpus in corpora),
    )


def in_memory(name: str, reader: Callable[[Report], Iterable[Pair]]) -> Corpus:
    digest = hashlib.sha256()
    for pair in reader(Report()):
        digest.update(json.dumps(pair).encode())
    return Corpus(name, (), lambda report: iter(reader(report)), digest.digest())


def open_corpus(spec: Any, selection: Selection, role: str = "train") -> Corpus:
    """`spec` is a name, a list of records or a dataset. `role` ("train", "valid" or "test") chooses a split."""
    if isinstance(spec, Corpus):
        return spec
    if isinstance(spec, str | os.PathLike):
        return _open_named(os.fspath(spec), selection, role)
    name = f"the {_ROLES[role]} data"
    if isinstance(spec, list):
        records = [(f"{name}, item {number}", _labelled(item, selection)) for number, item in enumerate(spec, 1)]
        return in_memory(name, lambda report: pairs_of_records(records, selection, report))
    from .hub import batches_of, split_of

    dataset = split_of(spec, name, role) if isinstance(spec, dict) else spec
    return in_memory(name, lambda report: pairs_of_batches(batches_of(dataset), name, selection, report))


def _labelled(item: Any, selection: Selection) -> Any:
    is_pair = isinstance(item, list | tuple) and len(item) == 2 and not (selection.by_name or selection.columns)
    return dict(zip(selection.languages, item, strict=True)) if is_pair else item


def _open_named(spec: str, selection: Selection, role: str) -> Corpus:
    path = Path(spec)
    reader = _READERS.get(_kind_of(path))
    if path.is_file() and reader:
        return Corpus(spec, (path,), functools.partial(reader, path, selection))
    sides = [_side_of(path, language) for language in selection.languages]
    if sides[0] and sides[1] and sides[0] != sides[1]:
        return Corpus(spec, (sides[0], sides[1]), AlignedFiles(sides[0], sides[1]).read)
    if path.is_file():
        raise UserError(
            f"{spec}: a corpus file ends in {', '.join(_READERS)}. For two aligned files such as "
            f"train.{selection.source_lang} and train.{selection.target_lang}, give their common prefix: train."
        )
    if not any(sides) and not reader and _may_be_dataset(spec.split(":")[0]):
        from .hub import batches_of, open_dataset  # importing datasets takes seconds

        dataset = open_dataset(spec, selection, role)
        files = tuple(Path(file["filename"]) for file in dataset.cache_files)
        return Corpus(spec, files, lambda report: pairs_of_batches(batches_of(dataset), spec, selection, report))
    missing = [f"{spec}.{language}" for language, side in zip(selection.languages, sides, strict=True) if not side]
    raise MissingLanguage(f"{spec if reader else ' and '.join(missing)}: no such file.")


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
