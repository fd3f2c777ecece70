"""Makes a throw-away copy of a model's tree of modules, with stand-ins for some of them.

The copy shares the weights and runs the model's own `forward` methods. The model itself never changes, so it can be
hooked, edited, saved, exported or run by another thread at any time.
"""

from collections.abc import Callable, Mapping
from typing import Any

from torch import nn
from torch.nn.modules import module as torch_modules

from ..model import baseline_conv, baseline_rnn, modeling_vanilla
from .int8 import Int8Linear

# By a module's class: a function from the module's copy to what is called in its place.
StandIns = Mapping[type, Callable[[Any], Any]]
_KNOWN_CLASSES = [
    *(nn.Linear, nn.Embedding, nn.LayerNorm, nn.Dropout, nn.Softmax, nn.ReLU, nn.SiLU, nn.GELU, nn.Identity),
    *(nn.ModuleList, nn.ModuleDict, nn.ParameterDict, Int8Linear),
    *(kind for file in (modeling_vanilla, baseline_rnn, baseline_conv) for kind in vars(file).values()),
]
_FORWARDS = {kind: kind.forward for kind in _KNOWN_CLASSES if isinstance(kind, type) and issubclass(kind, nn.Module)}
_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


def has_known_class(module: nn.Module) -> bool:
    """Not a subclass, and not a class whose `forward` has been patched."""
    return _FORWARDS.get(type(module)) is type(module).forward


def _is_adapter(module: nn.Module) -> bool:
    """PEFT's layers wrap one of torch's, and treat each position alone."""
    return type(module).__module__.startswith("peft.tuners.")


def _is_users(module: nn.Module, is_root: bool) -> bool:
    state = vars(module)
    # Accelerate wraps a whole model's forward for mixed precision.
    is_patched = "forward" in state and not (is_root and "_original_forward" in state)
    is_hooked = any(state[name] for name in _HOOKS) or state.get("_compiled_call_impl")
    return bool(is_patched or is_hooked or not (has_known_class(module) or _is_adapter(module)))


class Copier:
    """Leaves alone each module that a user has hooked or replaced, with all that is inside it."""

    def __init__(self, model: nn.Module) -> None:
        all_hooked = any(getattr(torch_modules, f"_global{name}") for name in _HOOKS)
        self.users = {module for module in model.modules() if all_hooked or _is_users(module, module is model)}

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
