"""Mistakes that only a GPU would show, made to fail on a CPU."""

import contextlib
import inspect
import json
from pathlib import Path

import pytest
import torch
from accelerate import Accelerator
from pretend_gpu import DEVICE, PretendGpu, pretending
from processes import torchrun
from torch.testing import assert_close
from toy_runs import events, train_arguments, weights
from toys import FRENCH_MODEL, batch_of, copying_model, sentences, word_pairs, write_tsv
from vanilla_training.optim.memory import micro_batch_tokens
from vanilla_training.optim.updates import SummedLoss, Updater
from vanilla_training.settings.presets import PRESETS

from vanilla_transformer.speed.devices import choose_device
from vanilla_transformer.speed.install import speed_up

TOY_SIZES = "d_model = 16\nd_ff = 16\nencoder_layers = 1\ndecoder_layers = 1\n"
BASELINES = [["--architecture", name] for name in ("rnn", "rnn-attention", "conv")]


def corpus_in(folder):
    return ["--train", write_tsv(folder / "c.tsv", word_pairs(12)), "--source-lang", "en", "--target-lang", "de"]


def test_the_pretend_device_notices_each_kind_of_mistake():
    with PretendGpu() as gpu:
        x = torch.ones(3, device=DEVICE) * 2
        for mistake in (lambda: x + torch.ones(3), lambda: torch.cat([x.cpu(), x]), x.double, x.numpy):
            with pytest.raises(AssertionError):
                mistake()
        gpu.waits.clear()
        assert x.sum() and x[[0]].tolist() == [2] and x[x > 0].device == DEVICE
    assert gpu.waits == ["__bool__", "__getitem__", "tolist", "__getitem__"]


@pytest.mark.parametrize("flags", [["--preset", "tiny"], ["--preset", "big"], *BASELINES], ids=str)
def test_each_method_and_architecture_trains_validates_resumes_and_translates_on_a_device(tmp_path, command, flags):
    (tmp_path / "sizes.toml").write_text(TOY_SIZES)
    train = ["train", *corpus_in(tmp_path), "--config", tmp_path / "sizes.toml", "--output", tmp_path / "run", *flags]
    with pretending():
        command(*train, "--max-steps", 1)
        assert "Resuming" in command(*train, "--max-steps", 2).err
    assert list(events(tmp_path / "run", "valid_loss")) == [1, 2]


def test_the_other_commands_give_on_a_device_what_they_give_on_the_cpu(tmp_path, command):
    pairs, terms = tmp_path / "pairs.tsv", tmp_path / "terms.csv"
    pairs.write_text("fr\ten\nLe chien dort.\tThe dog is asleep.\n")
    terms.write_text("fr,en\nchien,hound\n")
    for arguments in (
        ["translate", FRENCH_MODEL, "--n-best", 2, "--alignment", "--confidences"],
        ["translate", FRENCH_MODEL, "--glossary", terms, "--json"],
        ["score", FRENCH_MODEL, "--corpus", pairs],
        ["evaluate", FRENCH_MODEL, "--test", pairs, "--json"],
    ):
        expected = command(*arguments, "--device", "CPU", stdin=b"Le <b>chien</b> dort.").out
        with pretending() as gpu:
            found = command(*arguments, stdin=b"Le <b>chien</b> dort.").out
        assert gpu.calls and rounded(found) == rounded(expected)


def rounded(lines):
    return [json.loads(line, parse_float=lambda text: round(float(text), 2)) for line in lines.splitlines()]


def test_two_ranks_on_a_device_give_the_weights_of_one_on_the_cpu(tmp_path, command):
    settings = {"micro_batch_tokens": 50, "adam_epsilon": 1e-4, "max_steps": 4, "dropout": 0.0, "token_dropout": 0.0}
    job = torchrun(Path(__file__).parents[1] / "pretend_gpu.py", *train_arguments(tmp_path, **settings))
    command(*train_arguments(tmp_path, "alone", **settings))
    job.finished()
    assert_close(weights(tmp_path / "run"), weights(tmp_path / "alone"), atol=2e-4, rtol=0)


def test_the_search_for_gpus_does_not_wait_at_its_steps():
    model, waits = copying_model(torch.float32), []
    speed_up(model, cuda_graphs=True)
    settings = {"num_beams": 4, "bad_words_ids": [[5]], "forced_eos_token_id": 2}
    with PretendGpu() as gpu:
        batch = {name: tensor.to(DEVICE) for name, tensor in batch_of(sentences([3, 9])).items()}
        for length in (3, 30):
            gpu.waits.clear()
            assert model.to(DEVICE).generate(**batch, **settings, min_new_tokens=length, max_new_tokens=length).numel()
            waits.append(len(gpu.waits))
    assert waits[0] == waits[1]


class Updated(Exception):
    """What follows an update reads values, which the meta device lacks."""


@pytest.mark.parametrize("flags", [[], ["--preset", "base"], ["--architecture", "conv"]], ids=str)
def test_the_backward_pass_too_stays_on_its_device(tmp_path, command, monkeypatch, flags):
    """The pretend device cannot see into it. Torch's meta device can, and holds a model of any size."""
    update = Updater.update

    def update_once(self, *arguments):
        update(self, *arguments)
        raise Updated({tensor.device.type for tensor in self.result.parameters()})

    monkeypatch.setattr(Accelerator, "device", torch.device("meta"))
    monkeypatch.setattr("vanilla_training.optim.optimisers._ADAM_SKIPS_BY_ITSELF", ["meta"])
    monkeypatch.setattr(torch, "get_device_module", lambda _: torch)
    monkeypatch.setattr(
        inspect.getmodule(torch.optim.Optimizer), "_get_fused_kernels_supported_devices", lambda: ["meta"]
    )
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: contextlib.nullcontext())
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda *_: False)
    monkeypatch.setattr(Updater, "update", update_once)
    with pytest.raises(Updated) as stop:
        command("train", *corpus_in(tmp_path), "--output", tmp_path / "run", *flags)
    assert stop.value.args == ({"meta"},)


def with_memory_for(tokens, monkeypatch):
    forward = SummedLoss.forward

    def limited(self, batch, *arguments):
        if self.model.training and batch.target_tokens > tokens:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return forward(self, batch, *arguments)

    monkeypatch.setattr(SummedLoss, "forward", limited)


def test_an_update_that_does_not_fit_is_repeated_in_halves(tmp_path, command, refusal, monkeypatch):
    settings = {"adam_epsilon": 1e-4, "max_steps": 3, "dropout": 0.0, "token_dropout": 0.0}
    command(*train_arguments(tmp_path, "roomy", **settings))
    with_memory_for(45, monkeypatch)
    assert command(*train_arguments(tmp_path, **settings)).err.count("ran out of memory; repeating update 1 ") == 2
    assert_close(weights(tmp_path / "run"), weights(tmp_path / "roomy"), atol=2e-4, rtol=0)
    with_memory_for(1, monkeypatch)
    assert "out of memory" in refusal(*train_arguments(tmp_path, "hopeless", **settings))


def test_where_adam_cannot_skip_or_clip_by_itself_the_result_is_the_same(tmp_path, command, monkeypatch):
    """As on MPS, where fused Adam may ignore `found_inf` and `grad_scale`."""
    step, accumulate = torch.optim.AdamW.step, Updater._accumulate

    def overflowing(self, update, number):
        total = accumulate(self, update, number)
        next(self.model.parameters()).grad[0] *= torch.inf if number in (1, 3) else 1
        return total

    def deaf_step(self):
        self.grad_scale = self.found_inf = None
        return step(self)

    monkeypatch.setattr(Updater, "_accumulate", overflowing)
    settings = {"clip_norm": 0.01, "adam_epsilon": 1e-4, "max_steps": 4}
    command(*train_arguments(tmp_path, "fused", **settings))
    monkeypatch.setattr(torch.optim.AdamW, "step", deaf_step)
    monkeypatch.setattr("vanilla_training.optim.optimisers._ADAM_SKIPS_BY_ITSELF", ())
    for updates in (1, 4):
        command(*train_arguments(tmp_path, **settings), "--max-steps", updates)
    assert list(events(tmp_path / "run", "skipped")) == [1, 3]
    assert_close(weights(tmp_path / "run"), weights(tmp_path / "fused"))


@pytest.mark.parametrize(("kind", "default"), [("mps", "cpu"), ("cuda", "cuda")])
def test_apples_gpu_must_be_asked_for_and_a_missing_device_is_named(kind, default, tmp_path, refusal, monkeypatch):
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device(kind))
    monkeypatch.setattr(torch.accelerator, "device_count", lambda: 1)
    assert (choose_device().type, choose_device(kind.upper()).type) == (default, kind)
    for arguments in (["translate"], train_arguments(tmp_path)):
        assert f"no device 'cuda:1' here; choose from cpu, {kind}, {kind}:0." in refusal(
            *arguments, "--device", "cuda:1"
        )
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert "cannot share" in refusal(*train_arguments(tmp_path), "--device", f"{kind}:0")


@pytest.mark.parametrize(
    ("preset", "gigabytes", "processes", "expected"),
    [("base", 80, 1, 25000), ("base", 80, 8, 3125), ("base", 8, 1, 8334), ("big", 16, 2, 6250), ("tiny", 4, 1, 2000)],
)
def test_micro_batches_suit_the_card_and_the_processes(preset, gigabytes, processes, expected):
    recipe, weights = PRESETS[preset], {"tiny": 2.4e6, "base": 63e6, "big": 214e6}[preset]
    assert micro_batch_tokens(recipe, weights, torch.bfloat16, gigabytes * 1e9, processes) == expected
