"""Finds one of our models or a Marian model, which is converted once."""

from pathlib import Path

from ..hub.folders import local_folder, model_type

_CONVERSION_VERSION = 1


def in_our_format(name: str | Path) -> str:
    """`name` itself, or the folder of its conversion."""
    if model_type(name := str(name)) != "marian":
        return name
    from ..hub.cache import cached_folder

    def convert(draft: Path) -> None:
        from .marian import import_marian

        import_marian(name, draft)

    files = sorted(path for path in local_folder(name, takes_pickles=True).iterdir() if path.is_file())
    stamps = [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    return str(cached_folder("models", "marian", (_CONVERSION_VERSION, stamps), convert))
