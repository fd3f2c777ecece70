"""Files and folders that appear whole or not at all."""

import errno
import functools
import gzip
import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from ..errors import UserError

PARTIAL = ".partial"
_STREAM_FOLDERS = ("/dev", "/dev/fd", "/proc/self/fd")  # /dev/stdout may lead to a file that the shell holds open
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def naming_failures(name: object) -> Iterator[None]:
    """The error of a failed write does not say which file it was for. This raises one that does."""
    try:
        yield
    except OSError as error:
        if error.errno in _NO_ROOM and (error.filename2 or not error.filename):  # a copy names its source first
            raise OSError(error.errno, os.strerror(error.errno), str(error.filename2 or name)) from error
        raise
    except Exception as error:
        if code := re.search(r"\(os error (\d+)\)", str(error)):  # safetensors and tokenizers have their own classes
            raise OSError(int(code[1]), os.strerror(int(code[1])), str(name)) from error
        raise


def described(error: Exception) -> str:
    """An error as a sentence for the user."""
    return f"{error.filename}: {error.strerror}." if isinstance(error, OSError) and error.filename else str(error)


def sync(path: Path) -> None:
    """Make a file, or a folder's list of names, survive a power cut."""
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def scratch_folder(path: Path) -> Iterator[Path]:
    shutil.rmtree(path, ignore_errors=True)
    try:
        path.mkdir(parents=True)
        with naming_failures(path.with_name(path.name.removesuffix(PARTIAL))):
            yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Gives a folder to fill, which then becomes `path` in one step."""
    with scratch_folder(path.with_name(path.name + PARTIAL)) as draft:
        yield draft
        for file in draft.iterdir():
            sync(file)
        draft.rename(path)
        sync(path.parent)


@contextmanager
def filling(folder: Path) -> Iterator[None]:
    """For a folder that is new or empty. It is empty again after a failure, so that the command can be repeated."""
    try:
        with naming_failures(folder):
            yield
    except BaseException:
        for path in folder.glob("*"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        raise


def remove_folder(path: Path) -> None:
    shutil.rmtree(path.rename(path.with_name(path.name + PARTIAL)))


@functools.lru_cache(maxsize=256)
def _stale_drafts(folder: Path) -> dict[str, list[Path]]:
    """Those that a killed process left, by the name of their file. A folder is listed once, however many it gets."""
    drafts: dict[str, list[Path]] = {}
    for path in folder.glob(f".*{PARTIAL}"):
        import psutil

        name, _, process = path.name[1:].removesuffix(PARTIAL).rpartition(".")
        if process.isdecimal() and len(process) < 10 and not psutil.pid_exists(int(process)):
            drafts.setdefault(name, []).append(path)
    return drafts


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """Gives a file to write, which then replaces `path` in one step. A pipe or a device is written directly."""
    if (path.exists() and not path.is_file()) or path.absolute().parent.as_posix() in _STREAM_FOLDERS:
        with naming_failures(path):
            yield path
        return
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    target = path.resolve()  # a link stays a link
    draft = target.with_name(f".{target.name[:100]}.{os.getpid()}{PARTIAL}")
    for stale in _stale_drafts(target.parent).pop(target.name[:100], ()):
        stale.unlink(missing_ok=True)
    try:
        draft.touch()
        if target.exists():
            shutil.copymode(target, draft)
        with naming_failures(path):
            yield draft
            sync(draft)
        draft.replace(target)
    except OSError as error:
        if error.filename == str(draft):
            error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def writing(path: Path | None) -> Iterator[IO[bytes]]:
    """A `new_file`, zipped if its name ends in .gz; or standard output."""
    if path is None:
        yield sys.stdout.buffer
        return
    is_zipped = path.suffix.lower() == ".gz"
    with (
        new_file(path) as draft,
        draft.open("wb") as file,
        gzip.GzipFile("", "wb", 6, file) if is_zipped else file as stream,
    ):
        yield stream  # type: ignore[misc]


def replace_text(path: Path, text: str) -> None:
    with writing(path) as stream:
        stream.write(text.encode())


def require_distinct(output: Path | None, **inputs: Path | None) -> None:
    """Without an `output`, the shell may be appending standard output to one of the `inputs`."""
    for name, path in inputs.items():
        with suppress(OSError):  # a missing file, or a stream with none behind it
            if path and path.is_file() and os.path.samestat(path.stat(), os.stat(output or sys.stdout.fileno())):
                raise UserError(f"{output or path} is the {name} too; choose another --output.")


def require_free(file: Path, overwrite: bool) -> None:
    if file.is_file() and file.stat().st_size and not overwrite:
        raise UserError(f"{file} already exists; choose another --output, or add --overwrite.")
