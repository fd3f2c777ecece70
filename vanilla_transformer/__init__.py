"""The original Transformer as a Hugging Face model. Importing this registers it with transformers."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from . import edits
from .bundled import bundled_model_path, metric_path
from .machine.imports import after_import

__all__ = ["Translator", "VanillaTransformerConfig", "VanillaTransformerModel", "bundled_model_path", "metric_path"]

if TYPE_CHECKING:
    from .model.configuration_vanilla import VanillaTransformerConfig
    from .model.modeling_vanilla import VanillaTransformerModel
    from .translator import Translator

_MODULE_OF = {
    "Translator": ".translator",
    "VanillaTransformerConfig": ".model.configuration_vanilla",
    "VanillaTransformerModel": ".model.modeling_vanilla",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULE_OF[name], __name__), name)


_MODEL_FILES = {f"{__name__}.model.{path.stem}": path for path in edits.FOLDER.glob("[!_]*.py")}
_AWAITED = ["transformers", *_MODEL_FILES]
_imported: set[str] = set()


def _register(name: str) -> None:
    """Importing transformers takes seconds, so this waits until something else has, and no model file is halfway."""
    _imported.add(name)
    if name in _MODEL_FILES:
        edits.read(_MODEL_FILES[name])
    if "transformers" in _imported and _imported.issuperset(filter(sys.modules.__contains__, _AWAITED)):
        importlib.import_module(".pipeline", __name__)  # both act on import
        importlib.import_module(".registration", __name__)


for _path in edits.FOLDER.glob("*.py"):
    edits.read(_path)
after_import(_AWAITED, _register)
