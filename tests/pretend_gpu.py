"""A device that computes on the CPU, and is as strict as CUDA and MPS together. As a script, it runs a command on it.

A tensor is on the device if its storage carries a mark. Mixing it with the host's raises, as does what MPS lacks.
"""

import contextlib
import sys

import pytest
import torch
from accelerate import Accelerator
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

DEVICE = torch.device("cpu", 1)
_READS = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "nonzero", "masked_select", "unique"}
_MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type"}


def _is_on_device(tensor):
    return hasattr(tensor.untyped_storage(), "is_on_device")


def _tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


class PretendGpu(TorchFunctionMode):
    """`waits` names each call at which a real device would have made the host wait."""

    def __init__(self):
        super().__init__()
        self.waits, self.calls = [], 0

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        keywords, name = keywords or {}, getattr(function, "__name__", "")
        inputs = _tensors((arguments, keywords))
        on_device = any(map(_is_on_device, inputs))
        if name == "__get__" and on_device and function.__self__.__name__ in ("device", "is_cpu"):
            return DEVICE if function.__self__.__name__ == "device" else False
        asked = [x for x in tree_leaves((arguments, keywords)) if isinstance(x, torch.device | str)]
        asked = [x == DEVICE for x in asked if str(x).startswith("cpu")] + [False] * (name == "cpu")
        if name == "to":
            asked += list(map(_is_on_device, inputs[1:]))
            on_device = _is_on_device(inputs[0])
        elif on_device:
            self._check(name, arguments, inputs)
        goes_to_device = asked[0] if asked else on_device
        result = function(*arguments, **keywords)
        if name in ("to", "cpu", "as_tensor") and goes_to_device != on_device:
            result = result.clone()
            self.waits += [name] * (on_device and not keywords.get("non_blocking"))
        elif name in ("to", "cpu") and not goes_to_device:
            return result
        for tensor in _tensors(result) if goes_to_device and name != "copy_" else ():
            assert tensor.dtype != torch.float64, f"{name} gives float64, which MPS lacks"
            tensor.untyped_storage().is_on_device = True
        return result

    def _check(self, name, arguments, inputs):
        self.calls += 1
        assert name not in ("numpy", "__array__", "nonzero_static"), f"{name} does not work on every device"
        if name in ("__getitem__", "__setitem__") and _is_on_device(inputs[0]):
            index = arguments[1] if isinstance(arguments[1], tuple) else [arguments[1]]
            is_copied = any(isinstance(x, list) for x in index) or not all(map(_is_on_device, _tensors(index)))
            self.waits += [name] * (is_copied or any(x.dtype == torch.bool for x in _tensors(index)))
        elif name not in _MAY_MIX:
            assert all(_is_on_device(x) or not x.dim() for x in inputs), f"{name} mixes the device and the host"
        self.waits += [name] * (name in _READS)


@contextlib.contextmanager
def pretending():
    """Commands choose the device, and fail if an update waits for it."""
    from vanilla_training.optim.updates import Updater

    update = Updater.update

    def watched_update(*arguments):
        gpu.waits.clear()
        result = update(*arguments)
        assert result.device == DEVICE and not gpu.waits, f"an update waited for the device: {gpu.waits}"
        return result

    with pytest.MonkeyPatch.context() as patch, PretendGpu() as gpu:
        patch.setattr(Accelerator, "device", DEVICE)
        patch.setattr("vanilla_transformer.decoding.inference.choose_device", lambda _: DEVICE)
        patch.setattr("vanilla_transformer.decoding.loaded_model.may_have_gpu", lambda: True)
        patch.setattr(Updater, "update", watched_update)
        yield gpu


if __name__ == "__main__":
    from vanilla_transformer.cli.main import main

    sys.argv[0] = "vanilla-transformer"
    with pretending():
        main()
