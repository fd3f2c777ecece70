"""Says whether the engine would compute what a model in memory does. Its owner may change it between any two calls."""

import copy
from typing import NamedTuple

import numpy as np
import torch
import xxhash
from torch import nn

from ..model.modeling_vanilla import VanillaTransformerModel
from ..speed.copies import Copier

_PLAIN_VALUES = (bool, int, float, str, tuple)
# By the name of a module or a weight, or by a module's name and that of its setting.
Outline = dict[str | tuple[str, str], object]


class Fingerprint(NamedTuple):
    weights: bytes
    outline: Outline


def _outline(model: nn.Module) -> Outline:
    """Each module's class and settings, and each weight's shape and the first name that it has."""
    outline: Outline = {}
    first_names: dict[int, str] = {}
    for name, module in list(model.named_modules(remove_duplicate=False))[1:]:
        outline[name] = type(module)
        outline.update(((name, key), value) for key, value in vars(module).items() if type(value) in _PLAIN_VALUES)
        outline.pop((name, "p"), None)  # the trainer changes the rate of dropout, which counts only in training mode
        for key, weight in module._parameters.items():
            outline[f"{name}.{key}"] = weight is not None and (weight.shape, first_names.setdefault(id(weight), name))
    return outline


def fingerprint(model: nn.Module) -> Fingerprint | None:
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
    return Fingerprint(digest.digest(), _outline(model))


def matches_its_config(model: VanillaTransformerModel, now: Fingerprint) -> bool:
    """Not so if layers were removed, shared, adapted or given other settings, or if it is in training mode."""
    with torch.device("meta"):
        expected = _outline(VanillaTransformerModel(copy.deepcopy(model.config)).eval())
    # Libraries leave notes of their own on modules.
    return {key: value for key, value in now.outline.items() if isinstance(key, str) or key in expected} == expected


def weight_of(model: nn.Module, name: str) -> np.ndarray:
    return model.get_parameter(name).detach().numpy()
