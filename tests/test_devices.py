"""The meta device stands in for a GPU: it holds no values, and refuses to mix with the CPU's tensors."""

import contextlib
import inspect

import pytest
import torch
from accelerate import Accelerator
from toys import word_pairs, write_tsv
from vanilla_training.optim.updates import Updater


class Updated(Exception):
    """What follows an update reads values, which the meta device lacks."""


@pytest.mark.parametrize("flags", [[], ["--preset", "small"], ["--method", "paper"], ["--architecture", "conv"]])
def test_the_default_recipes_make_an_update_on_another_device(tmp_path, command, monkeypatch, flags):
    update = Updater.update

    def update_once(self, *arguments):
        update(self, *arguments)
        raise Updated({tensor.device.type for tensor in self.result.parameters()})

    monkeypatch.setattr(Accelerator, "device", torch.device("meta"))
    monkeypatch.setattr(torch, "get_device_module", lambda _: torch)
    monkeypatch.setattr(
        inspect.getmodule(torch.optim.Optimizer), "_get_fused_kernels_supported_devices", lambda: ["meta"]
    )
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: contextlib.nullcontext())
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda *_: False)
    monkeypatch.setattr(Updater, "update", update_once)
    corpus = ["--train", write_tsv(tmp_path / "c.tsv", word_pairs(30)), "--source-lang", "en", "--target-lang", "de"]
    with pytest.raises(Updated) as stop:
        command("train", *corpus, "--output", tmp_path / "run", *flags)
    assert stop.value.args == ({"meta"},)
