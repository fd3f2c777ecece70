"""A model and its tokenizer, and the choice of what runs it: the native engine where that can, or else torch."""

import dataclasses
import functools
import importlib.util
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from ..edits import fast_paths_are_off
from ..engine import binding
from ..engine.engine import Engine
from ..errors import UserError, not_installed, say_once
from ..hub.folders import local_folder
from ..io.vocabulary import Tokenizer
from ..machine.processors import may_have_gpu
from ..model.request import Request
from .decoder import Decoder
from .options import LoadOptions
from .quick_start import Opened, open_for_engine

if TYPE_CHECKING:
    from transformers import GenerationConfig, PreTrainedTokenizerBase

    from ..model.translation_config import TranslationConfig
    from ..model.translation_model import TranslationModel
    from .live_model import Fingerprint

    OnTorch = tuple[TranslationModel, PreTrainedTokenizerBase]

_UNSUITED = "The native engine runs only the unchanged Transformer, on a CPU, in fp32 or int8"
_loading = threading.RLock()


def _is_code_as_released() -> bool:
    """Nobody can have patched a class that is not imported."""
    is_unpatched = getattr(sys.modules.get("vanilla_transformer.speed.copies"), "is_code_as_written", lambda: True)
    return not fast_paths_are_off() and is_unpatched()


def _load(name: str, options: LoadOptions, why: str = "") -> "OnTorch":
    """`why` says what kept the engine from loading it."""
    if importlib.util.find_spec("torch") is None:
        raise UserError(why + not_installed("torch"))
    from .inference import load_for_inference  # this imports torch

    return load_for_inference(name, options)


class _RemoteCodeOnPath:
    """When it is unpickled, the process can import the classes of models that came with their own code."""

    def __reduce__(self) -> tuple[Callable[[], None], tuple[()]]:
        from transformers.dynamic_module_utils import init_hf_modules

        return init_hf_modules, ()


class LoadedModel:
    """`load` gives the torch model and its tokenizer. After a quick start, it is called only if they are asked for."""

    def __init__(self, load: Callable[[], "OnTorch"], options: LoadOptions) -> None:
        self._load, self._backend, self._int8 = load, options.backend, options.precision == "int8"
        self._on_torch: OnTorch | None = None
        self._opened: Opened | None = None
        self._packed: tuple[Fingerprint | None, Engine | None] = None, None

    @classmethod
    def from_name(cls, name: str, options: LoadOptions) -> "LoadedModel":
        name = str(Path(name).absolute()) if Path(name).exists() else name
        int8 = options.precision == "int8"
        if options.device is None and (int8 or options.backend == "native" or not may_have_gpu()):
            options = dataclasses.replace(options, device="cpu")
        loaded = cls(functools.partial(_load, name, options), options)
        is_suited = str(options.device).lower() == "cpu" and (int8 or options.precision == "fp32")
        is_wanted = options.backend != "torch" and not options.cuda_graphs
        if is_suited and is_wanted and not fast_paths_are_off():
            try:
                binding.library()
                loaded._opened = open_for_engine(local_folder(name, takes_pickles=False), int8)
            except Exception as error:  # transformers reads more forms of the files, and names what is wrong with them
                why = f"The engine cannot load {name}: {str(error).rstrip('.')}. "
                loaded._load = functools.partial(_load, name, options, why)
        return loaded

    def __getstate__(self) -> dict[str, object]:
        """A copy packs its own engine."""
        is_remote = type(self.on_torch()[0]).__module__.startswith("transformers_modules.")
        state = {name: value for name, value in vars(self).items() if name != "_load"}
        # The loader is needed no more, and its place comes before the model's.
        return {"_load": _RemoteCodeOnPath() if is_remote else None, **state, "_packed": (None, None)}

    def on_torch(self) -> "OnTorch":
        with _loading:
            if self._on_torch is None:
                self._on_torch, self._opened = self._load(), None
            return self._on_torch

    @property
    def config(self) -> "TranslationConfig":
        return (self._opened or self.on_torch()[0]).config

    @property
    def generation_config(self) -> "GenerationConfig":
        return (self._opened or self.on_torch()[0]).generation_config

    @property
    def tokenizer(self) -> Tokenizer:
        opened = self._opened
        return opened.tokenizer if opened else self.on_torch()[1]

    def decoder(self, request: Request) -> Decoder:
        """The fastest one that computes what the model, as it is now, does with these settings."""
        engine = None if request.uncovered() else self.engine()
        if engine:
            return engine
        from .torch_decoder import TorchDecoder

        if self._int8:
            say_once("int8 needs the native engine, which cannot do this; it runs in fp32.")
        return TorchDecoder(self.on_torch()[0])

    def engine(self) -> Engine | None:
        if self._backend == "torch":
            return None
        engine = self._current_engine() if _is_code_as_released() else None
        if engine is None and self._backend == "native":
            raise UserError(f"{binding.fault() or _UNSUITED}; or leave the backend out.")
        return engine

    def _current_engine(self) -> Engine | None:
        if opened := self._opened:
            return opened.engine
        from .live_model import fingerprint, matches_its_config, weight_of

        model = self.on_torch()[0]
        now = fingerprint(model)
        if now is None:
            return None
        if binding.fault():
            if self._backend is None:
                say_once(f"{binding.fault()}. Until then, translating runs on torch, which is slower.")
            return None
        with _loading:
            if now != self._packed[0]:
                read = functools.partial(weight_of, model)
                self._packed = now, Engine(model.config, read, self._int8) if matches_its_config(model, now) else None
            return self._packed[1]
