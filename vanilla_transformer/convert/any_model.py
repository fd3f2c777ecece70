"""Finds one of our models, or a Marian model or a LoRA adapter, which are converted once."""

from pathlib import Path

from ..bundled import relocated
from ..edits import architecture_mark
from ..hub.checks import read_json
from ..hub.folders import ADAPTER, adapter_folder, explained, local_folder, model_type

_CONVERSION_VERSION = 2


def in_our_format(name: str | Path, trust_remote_code: bool = False) -> str:
    """`name` itself, or the folder of its conversion."""
    if (kind := model_type(name := str(name))) not in ("marian", ADAPTER):
        return name
    from ..hub.cache import cached_folder

    if kind == ADAPTER:
        folders = [adapter_folder(name)]
        with explained(name):
            base = relocated(read_json(folders[0] / "adapter_config.json").get("base_model_name_or_path") or "")
            if not base or model_type(base) == ADAPTER:
                raise ValueError("its adapter_config.json names no model as base_model_name_or_path.")
        folders.append(local_folder(base, takes_pickles=False))
    else:
        folders = [local_folder(name, takes_pickles=True)]

    def convert(draft: Path) -> None:
        from .adapters import merge_adapter
        from .marian import import_marian

        merge_adapter(name, base, draft, trust_remote_code) if kind == ADAPTER else import_marian(name, draft)

    files = sorted(path for folder in folders for path in folder.iterdir() if path.is_file())
    stamps = [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    return str(cached_folder("models", str(kind), (_CONVERSION_VERSION, architecture_mark(), stamps), convert))
