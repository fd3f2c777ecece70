"""Never lose a run."""

import itertools
import json
import math
import os
import random
import shutil
import signal
import sys
from pathlib import Path

import pytest
from processes import in_child
from safetensors.torch import load_file
from toy_runs import events, same_weights, saved_steps, train_arguments
from toys import word_pairs, write_tsv
from vanilla_training.optim.updates import SummedLoss, Updater
from vanilla_training.run import checkpoints, finish
from vanilla_training.run.folder import RunFolder

from vanilla_transformer.cli.main import main


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory, command):
    folder = tmp_path_factory.mktemp("unbroken")
    command(*train_arguments(folder))
    return folder / "run"


def progress(run, step):
    state = json.loads((run / "checkpoints" / f"step-{step}" / "state.json").read_text())
    return {**state["progress"], "seconds": None}


def assert_same_run(run, unbroken):
    assert same_weights(run, unbroken)
    assert same_weights(run / "checkpoints" / "step-20", unbroken / "checkpoints" / "step-20")
    assert progress(run, 20) == progress(unbroken, 20)
    for key in ("loss", "learning_rate", "valid_loss", "model"):
        assert events(run, key).items() >= events(unbroken, key).items()


def test_a_longer_max_steps_extends_a_run_from_the_middle_of_an_epoch(tmp_path, command, unbroken):
    command(*train_arguments(tmp_path), "--max-steps", 11)
    assert progress(tmp_path / "run", 11)["position"] == [1, 3]
    assert "Resuming from" in command(*train_arguments(tmp_path)).err
    assert_same_run(tmp_path / "run", unbroken)


def run_main(arguments):
    finish.draw_curves = lambda *_: None
    sys.argv = ["vanilla-transformer", *arguments]
    main()


def signal_at_call(arguments, number, signal_number, places):
    """Runs the command, and signals itself at the given call of any of the functions in `places`."""
    calls = itertools.count(1)

    def counted(function):
        def call(*given, **named):
            if next(calls) == number:
                os.kill(os.getpid(), signal_number)
            return function(*given, **named)

        return call

    for owner, name in places:
        owner = {"Updater": Updater, "checkpoints": checkpoints, "os": os, "Path": Path}[owner]
        setattr(owner, name, counted(getattr(owner, name)))
    run_main(arguments)


KILL = 9  # Windows has no name for it
UPDATING = [("Updater", "update")]
SAVING = [("checkpoints", "save_file"), ("checkpoints", "_checksum"), ("os", "fsync"), ("os", "unlink")]
PUBLISHING = [("Path", "replace"), ("Path", "rename")]
_generator = random.Random(4)
# Every run makes at least this many calls, even if an earlier test has filled the cache.
MOMENTS = [
    (places, number)
    for places, calls, count in ((UPDATING, 20, 1), (SAVING, 260, 4), (PUBLISHING, 28, 3))
    for number in _generator.sample(range(1, calls + 1), count)
]


@pytest.mark.parametrize(("places", "number"), MOMENTS)
def test_a_run_killed_at_any_moment_ends_with_the_same_weights(tmp_path, command, unbroken, places, number):
    arguments = train_arguments(tmp_path)
    assert in_child(signal_at_call, arguments, number, KILL, places) == -KILL
    command(*arguments)
    assert_same_run(tmp_path / "run", unbroken)


def test_a_kill_while_saving_resumes_from_the_checkpoint_before_and_says_so(tmp_path, command):
    arguments = train_arguments(tmp_path, max_steps=30, save_every=10, validate_every=10)
    assert in_child(signal_at_call, arguments, 3, KILL, SAVING[:1]) == -KILL
    said = command(*arguments).err
    assert "step-30.partial, which was left incomplete" in said
    assert f"Resuming from {tmp_path}/run/checkpoints/step-20." in said


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_saves_and_exits(tmp_path, command, unbroken, signal_number):
    arguments = train_arguments(tmp_path)
    assert in_child(signal_at_call, arguments, 13, signal_number, UPDATING) == 128 + signal_number
    assert "step-13." in command(*arguments).err
    assert_same_run(tmp_path / "run", unbroken)


@pytest.mark.parametrize("name", ["model.safetensors", "optimizer.safetensors", "state.json", "tokenizer.json"])
def test_a_damaged_newest_checkpoint_is_set_aside(tmp_path, command, unbroken, name):
    shutil.copytree(unbroken, tmp_path / "run")
    path = tmp_path / "run" / "checkpoints" / "step-20" / name
    path.write_bytes(path.read_bytes()[:-9] + bytes(9))
    assert f"step-20 is damaged: {name}" in command(*train_arguments(tmp_path)).err
    assert "step-20.damaged-1" in saved_steps(tmp_path / "run")
    assert same_weights(tmp_path / "run" / "checkpoints" / "step-20", unbroken / "checkpoints" / "step-20")


def test_with_no_whole_checkpoint_nothing_is_touched(tmp_path, refusal, unbroken):
    shutil.copytree(unbroken, tmp_path / "run")
    for path in (tmp_path / "run").glob("checkpoints/*/model.safetensors"):
        path.unlink()
    assert "Every checkpoint" in refusal(*train_arguments(tmp_path))
    assert saved_steps(tmp_path / "run") == saved_steps(unbroken)
    shutil.rmtree(tmp_path / "run" / "checkpoints")
    assert "--from" in refusal(*train_arguments(tmp_path))
    assert same_weights(tmp_path / "run", unbroken)


def test_a_fine_tuning_needs_its_parent_only_to_begin_and_refuses_another(tmp_path, command, refusal, unbroken):
    def tuning(parent, output, steps):
        corpus = "--train", unbroken.parent / "train.tsv"
        return "train", "--from", parent, *corpus, "--max-steps", steps, "--output", tmp_path / output

    parent = shutil.copytree(unbroken, tmp_path / "parent")
    command(*tuning(parent, "whole", 3))
    command(*tuning(parent, "broken", 1))
    assert "the --from model has changed" in refusal(*tuning(tmp_path / "whole", "broken", 3))
    command(*tuning(unbroken, "broken", 2))  # the same weights in another place
    command(*tuning(parent, "broken", 2))
    shutil.rmtree(parent)
    command(*tuning(parent, "broken", 3))
    assert same_weights(tmp_path / "broken", tmp_path / "whole")
    configs = [(tmp_path / run / "config.json").read_text() for run in ("broken", "whole")]
    assert configs[0] == configs[1]


def test_a_checkpoint_of_a_later_format_asks_for_an_upgrade(tmp_path, refusal, unbroken):
    path = shutil.copytree(unbroken, tmp_path / "run") / "checkpoints" / "step-20" / "state.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), "format_version": 99}))
    assert "upgrade" in refusal(*train_arguments(tmp_path))


def with_little_room(arguments, room, messages):
    import resource

    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    try:
        run_main(arguments)
    except SystemExit as stop:
        messages.write_text(str(stop.code))


def test_a_full_disk_keeps_the_last_good_checkpoint(tmp_path, command, unbroken):
    command(*train_arguments(tmp_path), "--max-steps", 10)
    before = saved_steps(tmp_path / "run")
    assert in_child(with_little_room, train_arguments(tmp_path), 30_000, tmp_path / "said") == 0
    said = (tmp_path / "said").read_text()
    assert "step-12: File too large" in said and "update 10 is intact" in said
    assert saved_steps(tmp_path / "run") == before
    command(*train_arguments(tmp_path))
    assert_same_run(tmp_path / "run", unbroken)


def multiply_loss(monkeypatch, factor_at):
    forward, steps = SummedLoss.forward, []

    def changed(self, *given):
        steps.extend([None] * self.model.training)
        return forward(self, *given) * (factor_at(len(steps)) if self.model.training else 1)

    monkeypatch.setattr(SummedLoss, "forward", changed)


def test_an_fp16_overflow_is_skipped_and_logged(tmp_path, command, monkeypatch):
    multiply_loss(monkeypatch, lambda step: 1e6 if step == 7 else 1)
    arguments = train_arguments(tmp_path, precision="fp16", max_steps=8, save_every=1, keep=4)
    assert "Update 7 was skipped" in command(*arguments).err
    assert 7 in events(tmp_path / "run", "skipped")
    sixth, seventh, eighth = (tmp_path / "run" / "checkpoints" / f"step-{step}" for step in (6, 7, 8))
    scales = [load_file(folder / "optimizer.safetensors")["loss_scale"] for folder in (sixth, seventh)]
    command(*arguments, "--max-steps", 9)
    assert load_file(eighth.with_name("step-9") / "optimizer.safetensors")["loss_scale"] == scales[1] == scales[0] / 2
    assert same_weights(sixth, seventh) and not same_weights(seventh, eighth)


@pytest.mark.parametrize("max_steps", [20, 1000])
def test_a_lasting_nan_stops_the_run_and_leaves_the_checkpoints(tmp_path, refusal, monkeypatch, unbroken, max_steps):
    multiply_loss(monkeypatch, lambda step: math.nan if step > 15 else 1)
    said = refusal(*train_arguments(tmp_path, max_steps=max_steps))
    assert "NaN" in said and "step-15 is the last good checkpoint" in said
    assert same_weights(tmp_path / "run" / "checkpoints" / "step-15", unbroken / "checkpoints" / "step-15")
    assert not (tmp_path / "run" / "config.json").exists()


def test_a_second_run_in_the_same_folder_is_refused(tmp_path, refusal):
    with RunFolder(tmp_path / "run").claimed():
        assert "Another run is using" in refusal(*train_arguments(tmp_path))


def test_a_changed_shape_or_corpus_is_refused_by_name(tmp_path, refusal, unbroken):
    shutil.copytree(unbroken, tmp_path / "run")
    assert "d_ff was 32 and is now 48" in refusal(*train_arguments(tmp_path, d_ff=48))
    write_tsv(tmp_path / "train.tsv", word_pairs(63))
    assert "the training corpus has changed" in refusal(*train_arguments(tmp_path))
    assert_same_run(tmp_path / "run", unbroken)
