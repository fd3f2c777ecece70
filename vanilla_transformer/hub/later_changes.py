"""Finds what was done to a model after it was built. A loader calls the constructor, and so would lose that."""

import copy
import sys

import torch
from torch import nn

from ..model.translation_model import TranslationModel
from .class_source import MODEL_PACKAGE, CannotSave, ClassSource

# These put modules of their own into a model, to shard, quantise, compile or adapt it, and not to change it.
_WRAPPERS = (
    *("accelerate.", "bitsandbytes.", "deepspeed.", "peft.", "torchao.", "transformer_engine."),
    *("torch._dynamo.", "torch.ao.", "torch.distributed.", "transformers.integrations."),
)
_ACCELERATES_MARKS = {"_hf_hook", "_original_forward"}  # it wraps `forward`, for a device map or mixed precision
# Training, loading or the removal of a layer changes these, but not what the saved weights compute.
_IRRELEVANT = {"training", "p", "dropout", "inplace", "gradient_checkpointing", "layer_index", "name_or_path"}


def _settings(module: nn.Module) -> dict[str, object]:
    """Its plain values, and the names of the functions that it holds."""
    settings: dict[str, object] = {}
    for name, value in vars(module).items():
        if name in _IRRELEVANT or name.startswith("_"):
            continue
        if all(isinstance(item, int | float | str | None) for item in (value if isinstance(value, tuple) else [value])):
            settings[name] = value
        elif hasattr(value, "__qualname__"):
            settings[name] = value.__qualname__
    return settings


def _hidden_attributes(module: nn.Module) -> set[str]:
    """Where the object has a method or a value of its own in place of its class's."""
    own_classes = (kind for kind in type(module).__mro__ if not kind.__module__.startswith(("torch.", "transformers.")))
    names = {"forward", *(name for kind in own_classes for name in vars(kind) if not name.startswith("_"))}
    names -= {"runner", "forward"} if _ACCELERATES_MARKS & vars(module).keys() else {"runner"}
    return {
        name
        for name in names & vars(module).keys()
        if getattr(vars(module)[name], "__func__", vars(module)[name]) is not getattr(type(module), name)
    }


def _is_alike(rebuilt: nn.Module, module: nn.Module) -> bool:
    """Libraries leave notes of their own on modules, so only the constructor's settings are compared."""
    settings = _settings(module)
    has_settings = all(settings.get(name, value) == value for name, value in _settings(rebuilt).items())
    return has_settings and _hidden_attributes(module) <= _hidden_attributes(rebuilt)


def _require_all_code_in(source: ClassSource, model: TranslationModel) -> None:
    """The user's classes and functions may also have been patched into our files, or into the classes there."""
    used: list[object] = [type(module) for module in model.modules()]
    for name, file in list(sys.modules.items()):
        for value in vars(file).values() if name.startswith(f"{MODEL_PACKAGE}.") else ():
            is_our_class = isinstance(value, type) and value.__module__ == name
            used += [value, *(vars(value).values() if is_our_class else ())]
    for one in filter(source.is_users, used):
        if not source.defines(one):
            raise CannotSave(f"it uses {one.__name__}, which its class does not mention")


def require_as_built(model: TranslationModel, kind: type, source: ClassSource) -> None:
    """Raises `CannotSave` unless `kind`, as `source` defines it, builds this very model from its config."""
    _require_all_code_in(source, model)
    if any(type(module).__module__.startswith(_WRAPPERS) for module in model.modules()):
        return
    try:
        with torch.device("meta"), torch.random.fork_rng([]):  # as transformers' loader builds it
            rebuilt = kind(copy.deepcopy(model.config))
    except Exception as error:  # the constructor is the user's
        raise CannotSave(f"it cannot be built from its config alone ({error})") from None
    expected, found = (dict(one.named_modules(remove_duplicate=False)) for one in (rebuilt, model))
    for place in sorted(expected.keys() | found.keys()):
        is_same_class = type(expected.get(place)) is type(found.get(place))
        if not (is_same_class and _is_alike(expected[place], found[place])):
            raise CannotSave(f"{place or 'it'} is not as the constructor builds it from the config")
