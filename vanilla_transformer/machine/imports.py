"""Acting once a module is imported. wrapt does this too, but importing it takes a tenth of a second."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class _Finder:
    def __init__(self, names: Sequence[str], act: Callable[[str], None]) -> None:
        self.names, self.act = names, act

    def find_spec(self, name: str, *place: Any) -> ModuleSpec | None:
        if name not in self.names:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if spec := finder.find_spec(name, *place):
                spec.loader = _Loader(spec.loader, self.act)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    def __init__(self, loader: Any, act: Callable[[str], None]) -> None:
        self.loader, self.act = loader, act

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = module.__spec__.loader = self.loader  # type: ignore[union-attr]
        self.loader.exec_module(module)
        self.act(module.__name__)


def after_import(names: Sequence[str], act: Callable[[str], None]) -> None:
    """Calls `act` with each name when that module has run; at once for those that are already imported."""
    sys.meta_path.insert(0, _Finder(names, act))
    for name in list(filter(sys.modules.__contains__, names)):
        act(name)
