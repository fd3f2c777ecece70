"""The original Transformer as a Hugging Face model. Importing this registers it with transformers."""

import importlib
from typing import TYPE_CHECKING, Any

import wrapt

from .bundled import bundled_model_path, metric_path

__all__ = ["Translator", "VanillaTransformerConfig", "VanillaTransformerModel", "bundled_model_path", "metric_path"]

if TYPE_CHECKING:
    from .model.configuration_vanilla import VanillaTransformerConfig
    from .model.modeling_vanilla import VanillaTransformerModel
    from .text.translator import Translator

_MODULE_OF = {
    "Translator": ".text.translator",
    "VanillaTransformerConfig": ".model.configuration_vanilla",
    "VanillaTransformerModel": ".model.modeling_vanilla",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULE_OF[name], __name__), name)


# Importing torch and transformers takes seconds, so this waits until something else does. Both modules act on import.
@wrapt.when_imported("transformers")
def _register(_: object) -> None:
    importlib.import_module(".registration", __name__)
    importlib.import_module(".pipeline", __name__)
