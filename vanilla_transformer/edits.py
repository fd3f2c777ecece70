"""Notices edits of the files in `model/`. The fast paths compute what the released files do, so an edit turns them off.

After a change that the fast paths are meant to follow, `tests/test_edits.py` prints the new `RELEASED`.
"""

import os
import re
import zlib
from pathlib import Path

from .errors import say_once

RELEASED = {
    "__init__.py": "e4521661",
    "architectures.py": "44ad3309",
    "baseline_conv.py": "13657f74",
    "baseline_model.py": "20ad8ec8",
    "baseline_rnn.py": "6272e6fd",
    "beam.py": "1f47762a",
    "configuration_vanilla.py": "fcc034f1",
    "generation.py": "c37bd429",
    "huggingface_calls.py": "9a732f33",
    "modeling_vanilla.py": "c26cba78",
    "pipeline_translation.py": "177ef5e5",
    "request.py": "c2bec6be",
    "search.py": "d6eca7be",
    "sentences.py": "b412c311",
    "translation_config.py": "b8ca389e",
    "translation_model.py": "725dfd91",
}
# These decide how a model's scores are searched, and not what its weights mean.
_SEARCH_FILES = {"beam.py", "generation.py", "pipeline_translation.py", "request.py", "search.py", "sentences.py"}
_COMMENT = re.compile(rb"#.*")

FOLDER = Path(__file__).with_name("model")
# Each file as this process imported it. The one on disk may have been edited since, for the next experiment.
SOURCES: dict[str, bytes] = {}
_edited: set[str] = set()


def checksum(source: bytes) -> str:
    """Comments, blank lines and the kind of line end do not count."""
    lines = (line.rstrip() for line in _COMMENT.sub(b"", source).splitlines())
    return format(zlib.crc32(b"\n".join(filter(None, lines))), "08x")


def read(path: Path) -> None:
    """The package calls this for every file when it starts, and again whenever one is imported or reloaded."""
    SOURCES[path.name] = path.read_bytes()
    if path.name in RELEASED and checksum(SOURCES[path.name]) != RELEASED[path.name]:
        _edited.add(path.name)


def edited_files() -> list[str]:
    return sorted(_edited)


def architecture_is_edited() -> bool:
    return not _edited <= _SEARCH_FILES


def architecture_mark() -> str:
    """Tells one edited architecture from another. It is empty for the released one."""
    if not architecture_is_edited():
        return ""
    return checksum(b"\n".join(SOURCES[name] for name in sorted(SOURCES.keys() - _SEARCH_FILES)))


def announce() -> None:
    names = ", ".join(f"model/{name}" for name in edited_files())
    say_once(f"The fast paths are off, so that your edit of {names} runs as you wrote it.")


def fast_paths_are_off() -> bool:
    if _edited:
        announce()
    return bool(_edited) or os.environ.get("VANILLA_TRANSFORMER_PLAIN", "0") not in ("", "0")
