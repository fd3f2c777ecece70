"""Makes a throw-away copy of a model's tree of modules, with stand-ins for some of them.

The copy shares the weights and runs the model's own `forward` methods. The model itself never changes, so it can be
hooked, edited, saved, exported or run by another thread at any time.
"""

from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any

from torch import nn
from torch.nn.modules import module as torch_modules

from ..model import baseline_conv, baseline_rnn
from ..model import modeling_vanilla as paper
from ..model.translation_model import TranslationModel

# By a module's class: a function from the module's copy to what is called in its place.
StandIns = Mapping[type, Callable[[Any], Any]]
_KNOWN_CLASSES = [
    *(nn.Linear, nn.Embedding, nn.LayerNorm, nn.Identity, nn.Dropout, nn.ModuleList),
    *(nn.Softmax, nn.ReLU, nn.SiLU, nn.GELU),
    *(kind for file in (paper, baseline_rnn, baseline_conv) for kind in vars(file).values()),
]
# The methods that a stand-in may bypass, as they were written.
_METHOD_NAMES = ("forward", "attend", "split_heads", "keys_and_values", "masks", "sinusoids_like", "summed_loss")
_METHODS = {
    kind: {name: getattr(kind, name) for name in _METHOD_NAMES if hasattr(kind, name)}
    for kind in _KNOWN_CLASSES
    if isinstance(kind, type) and issubclass(kind, nn.Module)
}
# The stand-ins rely on what these places hold, so here even another known class is the user's choice.
_CLASS_AT = {
    "self_attn": paper.SelfAttention,
    "source_attn": paper.SourceAttention,
    "attention": paper.ScaledDotProductAttention,
    "softmax": nn.Softmax,
    "feed_forward": paper.FeedForward,
    "dropout": nn.Dropout,
}
_FUNCTIONS = {name: value for name, value in vars(paper).items() if isinstance(value, FunctionType)}
_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


def is_unchanged(module: nn.Module) -> bool:
    """Neither a subclass, nor patched in its class or by itself."""
    kind, own = type(module), vars(module)
    if isinstance(module, TranslationModel) and "_original_forward" in own:  # Accelerate's wrapper for mixed precision
        own = {name: value for name, value in own.items() if name != "forward"}
    written = _METHODS.get(kind)
    return written is not None and all(own.get(name, getattr(kind, name)) is written[name] for name in written)


def _is_adapter(module: nn.Module) -> bool:
    """PEFT's layers wrap one of torch's, and treat each position alone."""
    return type(module).__module__.startswith("peft.tuners.")


def _is_hooked(module: nn.Module) -> bool:
    return any(map(vars(module).get, (*_HOOKS, "_compiled_call_impl")))


def _is_changed_everywhere() -> bool:
    """By a hook on all modules, or by a patch of a function in the model's file."""
    is_patched = any(getattr(paper, name, None) is not function for name, function in _FUNCTIONS.items())
    return is_patched or any(getattr(torch_modules, f"_global{name}") for name in _HOOKS)


def is_code_as_written() -> bool:
    """Whether a model that is loaded now would have nothing of the user's in it."""
    methods = ((kind, *method) for kind, written in _METHODS.items() for method in written.items())
    return not _is_changed_everywhere() and all(getattr(kind, name) is method for kind, name, method in methods)


class Copier:
    """Leaves alone each module that a user has hooked or replaced, with all that is inside it."""

    def __init__(self, root: nn.Module) -> None:
        self.users: set[nn.Module] = set()
        if _is_changed_everywhere():
            self.users.update(root.modules())
        self._inspect("", root)

    def _inspect(self, name: str, module: nn.Module) -> None:
        if _is_adapter(module):
            return self.users.update(filter(_is_hooked, module.modules()))
        if _is_hooked(module) or not is_unchanged(module) or _CLASS_AT.get(name, type(module)) is not type(module):
            self.users.add(module)
        for child_name, child in module._modules.items():
            if child is not None:
                self._inspect(child_name, child)

    def is_as_written(self, *modules: nn.Module) -> bool:
        return not self.users or all(self.users.isdisjoint(module.modules()) for module in modules)

    def copy(self, module: nn.Module, stand_ins: StandIns) -> Any:
        if module in self.users or _is_adapter(module):
            return module
        if isinstance(module, nn.ModuleList):
            return [self.copy(child, stand_ins) for child in module]
        children = {name: self.copy(child, stand_ins) for name, child in module._modules.items() if child is not None}
        copy = shallow_copy(module, **children) if children else module
        return stand_ins[type(module)](copy) if type(module) in stand_ins else copy


def shallow_copy(module: nn.Module, **attributes: Any) -> Any:
    """An instance's own attributes hide its submodules and methods, and need not be modules."""
    copy = object.__new__(type(module))
    vars(copy).update(vars(module), **attributes)
    return copy
