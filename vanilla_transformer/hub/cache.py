"""Folders that are worked out once, and kept beside Hugging Face's downloads."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from huggingface_hub import cached_assets_path

from ..io.storage import new_folder


def cached_folder(group: str, kind: str, inputs: object, write: Callable[[Path], None]) -> Path:
    """`inputs` are JSON values that decide what `write` puts into the folder."""
    key = hashlib.sha256(json.dumps(inputs).encode()).hexdigest()[:32]
    folder = cached_assets_path("vanilla-transformer", group, kind) / key
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            with new_folder(folder) as draft:
                write(draft)
    return folder
