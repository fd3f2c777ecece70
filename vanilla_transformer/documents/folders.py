"""Translates the files of a folder. Run again, it does only what is missing or has changed."""

import fnmatch
import hashlib
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ..errors import UserError
from ..io.storage import new_file, require_distinct, require_free, writing
from ..text.notices import Notice
from .anchors import linked_anchors
from .document import Document, Languages
from .files import Translate, bytes_of
from .formats import UNREAD, WAY_FORWARD, ending_of, format_named, format_of
from .journal import Journal, checksum
from .opening import open_document

# Programs read these, though their endings are those of documents.
PROJECT_FILES = """
    package.json package-lock.json npm-shrinkwrap.json composer.json deno.json bower.json lerna.json angular.json
    [tj]sconfig*.json *.config.json *.schema.json renovate.json vercel.json manifest.json pyproject.toml mkdocs.yml
    _config.yml *requirements*.txt constraints*.txt runtime.txt cmakelists.txt robots.txt ads.txt license* licence*
    copying* node_modules *.egg-info
""".split()  # noqa: SIM905
_CORRECTED = Notice("kept-correction", "Its source has changed, but it was edited and is kept; delete it to redo it.")


class Selection(NamedTuple):
    """Which files are translated. The others are copied."""

    include: Sequence[str] = ()
    exclude: Sequence[str] = ()

    def takes(self, path: PurePosixPath) -> bool:
        """A project's own file is taken only by a pattern that spells out its name."""
        if _matches(path, self.exclude) or (self.include and not _matches(path, self.include)):
            return False
        names = [PurePosixPath(pattern).name.lower() for pattern in self.include]
        return not _matches(path, PROJECT_FILES) or path.name.lower() in names


def _matches(path: PurePosixPath, patterns: Sequence[str]) -> bool:
    """A pattern may name the file or a folder above it, by its name or by its path."""
    spellings = [own.lower() for place in (path, *path.parents[:-1]) for own in (place.name, str(place))]
    cleaned = (pattern.replace("\\", "/").removeprefix("./").rstrip("/").lower() for pattern in patterns)
    return any(fnmatch.filter(spellings, pattern.replace("**/", "*")) for pattern in cleaned)


class _Task(NamedTuple):
    """Without a document, the file is copied."""

    path: str
    document: Document | None
    source: str  # its checksum
    warnings: list[str]


def _files_in(folder: Path, tally: Counter[str]) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or not (path.is_file() or (path.is_dir() and not path.is_symlink())):
            tally["left out as hidden or no ordinary file"] += 1
        else:
            yield from _files_in(path, tally) if path.is_dir() else [path]


def _tasks(
    source: Path, paths: list[Path], format: str | None, selection: Selection, languages: Languages
) -> list[_Task]:
    names = {path: PurePosixPath(path.relative_to(source).as_posix()) for path in paths}
    formats = {path: format or format_of(path) for path in paths if selection.takes(names[path])}
    if not any(formats.values()):
        raise UserError(f"{source} has no file to translate; see --format, --include and --exclude.")
    pages = (bytes_of(path).decode(errors="replace") for path in paths if format_of(path) in ("markdown", "html"))
    linked, tasks = {anchor for page in pages for anchor in linked_anchors(page)}, []
    for path in paths:
        document, warnings = None, []
        if own := formats.get(path):
            document = open_document(str(path), bytes_of(path), own, languages, linked)
        elif path in formats and (kind := UNREAD.get(ending_of(path))):
            notice = Notice("no-reader", f"It is copied, since there is no reader for {kind} files. {WAY_FORWARD}.")
            warnings = [f"{path}: {notice}"]
        made_from = " ".join([checksum(path), own or "copy", *(document.anchors if document else ())])
        tasks.append(_Task(str(names[path]), document, made_from, warnings))
    return tasks


def translate_folder(
    source: Path,
    target: Path,
    format: str | None,
    selection: Selection,
    overwrite: bool,
    languages: Languages,
    translate: Translate,
    warn: Callable[[str], None],
) -> Counter[str]:
    """Counts the files by what became of them. Every file is checked before any is written."""
    if target.exists() and not target.is_dir():
        raise UserError(f"{source} is a folder, so {target} must be one too.")
    if target.resolve().is_relative_to(source.resolve()) or source.resolve().is_relative_to(target.resolve()):
        raise UserError(f"The folders {source} and {target} overlap; choose another for the output.")
    tally, journal = Counter[str](), Journal(target, languages[1])
    tasks = _tasks(source, list(_files_in(source, tally)), format and format_named(format), selection, languages)
    for task in tasks:
        require_distinct(target / task.path, input=source / task.path)
        if not journal.entries(task.path):
            require_free(target / task.path, overwrite)
    while tasks:
        task = tasks.pop(0)  # its document is then freed
        outcome, warnings = _update(task, source / task.path, target / task.path, journal, overwrite, translate)
        tally[outcome] += 1
        for warning in warnings:
            warn(warning)
    journal.compact()
    return tally


def _update(
    task: _Task, source: Path, target: Path, journal: Journal, overwrite: bool, translate: Translate
) -> tuple[str, list[str]]:
    """Says what became of the file, and gives its warnings."""
    entries = journal.entries(task.path)
    if entries and target.is_file():
        entry = entries.get(checksum(target))
        if entry is None:
            is_stale = next(reversed(entries.values())).source != task.source
            return "kept as corrected", [f"{target}: {_CORRECTED}"] if is_stale else []
        if entry.source == task.source and not overwrite:
            return "up to date", entry.warnings if task.document else task.warnings
    target.parent.mkdir(parents=True, exist_ok=True)
    if task.document is None:
        journal.add(task.path, task.source, checksum(source), [])
        with new_file(target) as draft:
            shutil.copyfile(source, draft)
        return "copied", task.warnings
    data = task.document.written(translate(task.document.units))
    journal.add(task.path, task.source, hashlib.sha256(data).hexdigest(), task.document.warnings)
    with writing(target) as stream:
        stream.write(data)
    return "translated", task.document.warnings
