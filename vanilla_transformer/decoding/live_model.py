"""Says whether the engine would compute what a model in memory does. Its owner may change it between any two calls."""

import copy
from typing import Any

import torch
import xxhash
from torch import nn

from ..model.modeling_vanilla import VanillaTransformerModel
from ..speed.copies import Copier

_PLAIN_VALUES = (bool, int, float, str, tuple)


def _outline(model: nn.Module) -> dict[Any, Any]:
    """Each module's class and settings, and each weight's shape and the first name that it has."""
    outline: dict[Any, Any] = {}
    first_names: dict[int, str] = {}
    for name, module in list(model.named_modules(remove_duplicate=False))[1:]:
        outline[name] = type(module)
        outline.update(((name, key), value) for key, value in vars(module).items() if type(value) in _PLAIN_VALUES)
        for key, weight in module._parameters.items():
            outline[f"{name}.{key}"] = weight is not None and (weight.shape, first_names.setdefault(id(weight), name))
    return outline


def fingerprint(model: Any) -> Any:
    """Changes whenever the model's results could. It is None for a model that the engine cannot run at all.

    It reads the weights, since torch's counter of changes misses those made through `.data`.
    """
    if type(model) is not VanillaTransformerModel or Copier(model).users:
        return None
    digest = xxhash.xxh3_64()
    for weight in model.parameters():
        if type(weight) is not nn.Parameter or not weight.is_cpu or weight.dtype != torch.float32:
            return None
        digest.update(weight.detach().contiguous().numpy().data)
    return digest.digest(), _outline(model)


def matches_its_config(model: Any, outline: dict[Any, Any]) -> bool:
    """Not so if layers were removed, shared, adapted or given other settings, or if it is in training mode."""
    with torch.device("meta"):
        expected = _outline(VanillaTransformerModel(copy.deepcopy(model.config)).eval())
    # Libraries leave notes of their own on modules.
    return {key: value for key, value in outline.items() if isinstance(key, str) or key in expected} == expected


def weight_of(model: nn.Module, name: str) -> Any:
    return model.get_parameter(name).detach().numpy()
