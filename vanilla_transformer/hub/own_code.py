"""Saves the code of a model that is not the released one, and keeps every loader from building another in its place.

`architectures` in config.json names the class that saved a folder. Any but our own is in `modeling_custom.py`, if its
code could be saved, and runs only with `trust_remote_code=True`.
"""

import copy
import os
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn
from transformers.dynamic_module_utils import get_class_from_dynamic_module

from .. import edits
from ..errors import UserError
from ..model.architectures import MODELS
from ..model.translation_config import CUSTOM_MODULE, TranslationConfig
from ..model.translation_model import TranslationModel
from .class_source import CannotSave, ClassSource, is_library

_HEADER = '"""The code of this model that is not in vanilla-transformer. It was saved with the weights."""\n\n'
_HUB_OPTIONS = ("cache_dir", "force_download", "local_files_only", "proxies", "revision", "token")
# These put modules of their own into a model, to shard, quantise, compile or adapt it, and not to change it.
_WRAPPERS = (
    *("accelerate.", "bitsandbytes.", "deepspeed.", "peft.", "torchao.", "transformer_engine."),
    *("torch._dynamo.", "torch.ao.", "torch.distributed.", "transformers.integrations."),
)
_DROPOUTS = ("p", "dropout")  # training changes them as it goes


@dataclass(frozen=True)
class OwnCode:
    """`name` goes into `architectures`. Either there is a `source`, or `obstacle` says why there is none."""

    name: str
    source: str | None = None
    obstacle: str | None = None


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("vanilla_transformer.model.")


def _name_of(stock_class: type) -> str:
    mark = edits.architecture_mark()
    return f"{stock_class.__name__}_edited_{mark}" if mark else stock_class.__name__


def _layout(model: nn.Module) -> dict[str, type]:
    return {place: type(module) for place, module in model.named_modules(remove_duplicate=False) if place}


def _has_constants_of(rebuilt: nn.Module, module: nn.Module) -> bool:
    """Such as a scale or an epsilon. The user's own modules may change theirs as they run."""
    constants = {key: value for key, value in vars(rebuilt).items() if type(value) is float and key not in _DROPOUTS}
    return not is_library(type(module).__module__) or constants.items() <= vars(module).items()


def _require_rebuilt_alike(model: TranslationModel, kind: type, source: ClassSource) -> None:
    """A loader calls the constructor, which knows nothing of what was done to the object afterwards."""
    saved = [(one.__module__, one.__qualname__) for one in source.definitions]
    for module in model.modules():
        patches = [value for base in type(module).__mro__ if _is_ours(base) for value in vars(base).values()]
        for used in filter(source.is_users, [type(module), *vars(module).values(), *patches]):
            if not any(used.__module__ == home and used.__qualname__.startswith(name) for home, name in saved):
                raise CannotSave(f"it uses {used.__name__}, which its class does not mention")
    if any(type(module).__module__.startswith(_WRAPPERS) for module in model.modules()):
        return
    try:
        with torch.device("meta"), torch.random.fork_rng([]):
            rebuilt = kind(copy.deepcopy(model.config))
    except Exception as error:  # the constructor is the user's
        raise CannotSave(f"it cannot be built from its config alone ({error})") from None
    places = _layout(model)
    twins = ((rebuilt.get_submodule(place), model.get_submodule(place)) for place in places)
    if _layout(rebuilt) != places or not all(_has_constants_of(*pair) for pair in twins):
        raise CannotSave("its modules were changed after it was built")


def own_code(model: TranslationModel) -> OwnCode | None:
    """None for a model that the released code builds."""
    if not isinstance(model, TranslationModel):  # it came with its code, and transformers copies that
        return OwnCode(type(model).__name__, source="")
    kind = next(base for base in type(model).__mro__ if not base.__module__.startswith("torch."))  # as FSDP adds one
    name, stock_names = _name_of(kind) if kind in MODELS else kind.__name__, [one.__name__ for one in MODELS]
    try:
        source = ClassSource([type(model.config), kind])
        _require_rebuilt_alike(model, kind, source)
    except CannotSave as obstacle:
        return OwnCode(f"{name}_changed" if kind.__name__ in stock_names else name, obstacle=str(obstacle))
    if kind not in MODELS and name in stock_names:
        name = f"{name}_subclass"
    if name == kind.__name__:
        return None if kind in MODELS else OwnCode(name, _HEADER + source.text)
    return OwnCode(name, f"{_HEADER}{source.text}\n\nclass {name}({kind.__name__}):\n    pass\n")


def save_code(model: TranslationModel, code: OwnCode | None, folder: Path) -> None:
    """Completes what transformers has saved."""
    custom = folder / f"{CUSTOM_MODULE}.py"
    is_users_file = custom.exists() and not custom.read_bytes().startswith(_HEADER.strip().encode())
    if code:
        config = copy.deepcopy(model.config)
        config.architectures = [code.name]
        config.to_json_file(folder / "config.json")
    if code and code.source:
        if is_users_file:
            raise FileExistsError(f"{custom} is in the way of this model's code; save it into another folder.")
        custom.write_text(code.source, encoding="utf-8")
    elif not is_users_file:
        custom.unlink(missing_ok=True)
    for name, source in edits.SOURCES.items():
        if (folder / name).exists() or (code and code.source and name != "__init__.py"):
            (folder / name).write_bytes(source)


def is_saved_by(stock_class: type, config: TranslationConfig) -> bool:
    """An edited model file also runs the weights of the released one: that is what the edit is for."""
    return not config.architectures or config.architectures[0] in (stock_class.__name__, _name_of(stock_class))


def refusal(path: str | os.PathLike, config: TranslationConfig, may_have_code: bool = True) -> UserError:
    name = config.architectures[0]
    if may_have_code and (not os.path.isdir(path) or Path(path, f"{CUSTOM_MODULE}.py").exists()):
        return UserError(
            f"{path} is a {name}, which has code of its own. If you trust that code, load it through AutoModel, the "
            "pipeline or Translator with trust_remote_code=True, or give the command --trust-remote-code."
        )
    return UserError(
        f"{path} is a {name}, whose code is not saved with it. Load it in Python with from_pretrained of your own "
        "class; or put its weights into the plain model with AutoModel.from_pretrained(..., architectures=None)."
    )


def load_with_own_code(
    path: str | os.PathLike, config: TranslationConfig, *arguments: object, **options: object
) -> object:
    """Takes the arguments of `from_pretrained`. transformers does this by itself where the package is absent."""
    place = {name: options[name] for name in _HUB_OPTIONS if name in options}
    references = f"{CUSTOM_MODULE}.{config.architectures[0]}", getattr(config, "auto_map", {}).get("AutoConfig")
    try:
        model_class, config_class = (get_class_from_dynamic_module(one, path, **place) for one in references)
    except OSError as error:
        raise refusal(path, config, may_have_code=False) from error
    model_class.register_for_auto_class("AutoModelForSeq2SeqLM")  # so that saving it again copies the code
    config_class.register_for_auto_class()
    return model_class.from_pretrained(path, *arguments, config=config_class.from_dict(config.to_dict()), **options)
