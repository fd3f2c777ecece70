"""A model and its tokenizer, and the choice of what runs it: the native engine where that can, or else torch."""

import contextlib
import functools
import logging
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..engine import binding
from ..engine.engine import Engine
from ..errors import UserError
from ..hub.folders import local_folder
from ..machine.processors import may_have_gpu
from .quick_start import Opened, open_for_engine

if TYPE_CHECKING:
    from .torch_decoder import TorchDecoder

_PRECISIONS, _BACKENDS = ("fp32", "bf16", "fp16", "int8"), ("native", "torch")
_UNSUITED = "The native engine runs only the unchanged Transformer, on a CPU, in fp32 or int8"
_loading = threading.RLock()


def _one_of(name: str, value: str, choices: tuple[str, ...]) -> str:
    if (chosen := str(value).strip().lower()) not in choices:
        raise UserError(f"{name} must be one of {', '.join(choices)}, but is {value!r}.")
    return chosen


@functools.cache
def _say_once(message: str) -> None:
    logging.getLogger("vanilla_transformer").warning(message)


def _is_code_as_written() -> bool:
    """Nobody can have patched a class that is not imported."""
    copies = sys.modules.get("vanilla_transformer.speed.copies")
    is_plain = os.environ.get("VANILLA_TRANSFORMER_PLAIN", "0") not in ("", "0")
    return not is_plain and (not hasattr(copies, "is_code_as_written") or copies.is_code_as_written())  # type: ignore[union-attr]


def without_wrapper(model: Any) -> Any:
    """PEFT puts its adapters into the model that it wraps, but keeps a learnt prompt to itself."""
    is_adapted = hasattr(model, "get_base_model") and not model.active_peft_config.is_prompt_learning
    return model.get_base_model() if is_adapted else model


class Network:
    """`load` gives the torch model and its tokenizer. After a quick start, it is called only if they are asked for."""

    def __init__(self, load: Callable[[], tuple[Any, Any]], backend: str | None = None, int8: bool = False) -> None:
        self._load, self._int8 = load, int8
        self._backend = None if backend is None else _one_of("backend", backend, _BACKENDS)
        self._loaded: tuple[Any, Any] | None = None
        self._opened: Opened | None = None
        self._packed: tuple[Any, Engine | None] = None, None  # with the fingerprint of its model

    @classmethod
    def from_name(cls, name: str, backend: str | None, precision: str, device: Any, cuda_graphs: bool) -> "Network":
        precision, path = _one_of("precision", precision, _PRECISIONS), Path(name)
        name = str(path.absolute()) if path.exists() else name

        def load() -> tuple[Any, Any]:
            from .inference import load_for_inference

            return load_for_inference(name, precision, device, cuda_graphs)

        network = cls(load, backend, precision == "int8")
        if device is None and (network._int8 or network._backend == "native" or not may_have_gpu()):
            device = "cpu"
        is_suited = str(device).lower() == "cpu" and precision in ("fp32", "int8") and not cuda_graphs
        if is_suited and network._backend != "torch" and not binding.fault():
            # transformers reads more forms of the files, and names what is wrong with damaged ones.
            with contextlib.suppress(Exception):
                network._opened = open_for_engine(local_folder(name, takes_pickles=False), network._int8)
        return network

    def __getstate__(self) -> dict[str, Any]:
        """A copy packs its own engine."""
        self.loaded()
        return {**vars(self), "_load": None, "_packed": (None, None)}

    def loaded(self) -> tuple[Any, Any]:
        with _loading:
            if self._loaded is None:
                self._loaded, self._opened = self._load(), None
            return self._loaded

    @property
    def config(self) -> Any:
        return (self._opened or self.loaded()[0]).config

    @property
    def generation_config(self) -> Any:
        return (self._opened or self.loaded()[0]).generation_config

    @property
    def tokenizer(self) -> Any:
        return opened.tokenizer if (opened := self._opened) else self.loaded()[1]

    def on_torch(self) -> "TorchDecoder":
        from .torch_decoder import TorchDecoder

        if self._int8:
            _say_once("int8 needs the native engine, which cannot do this; it runs in fp32.")
        return TorchDecoder(self.loaded()[0])

    def engine(self) -> Engine | None:
        """For the model as it is now."""
        if self._backend == "torch":
            return None
        engine = self._current_engine() if _is_code_as_written() else None
        if engine is None and self._backend == "native":
            raise UserError(f"{binding.fault() or _UNSUITED}; or leave the backend out.")
        return engine

    def _current_engine(self) -> Engine | None:
        if opened := self._opened:
            return opened.engine
        from .live_model import fingerprint, matches_its_config, weight_of

        model = self.loaded()[0]
        if (now := fingerprint(model)) is None:
            return None
        if binding.fault():
            if self._backend is None:
                _say_once(f"{binding.fault()}. Until then, translating runs on torch, which is slower.")
            return None
        with _loading:
            if now != self._packed[0]:
                is_suited = matches_its_config(model, now[1])
                self._packed = (
                    now,
                    Engine(model.config, functools.partial(weight_of, model), self._int8) if is_suited else None,
                )
            return self._packed[1]
