"""A fine-tuned model keeps what its parent knew, and is never worse than it."""

import shutil

import pytest
import torch
from toy_runs import events, same_weights, train_arguments, weights
from toys import word_pairs, write_tsv

from vanilla_transformer import Translator

LONGER = {"max_steps": 60, "validate_every": 30, "save_every": 30, "average": 1}


@pytest.fixture(scope="module")
def folder(tmp_path_factory, command):
    folder = tmp_path_factory.mktemp("tuning")
    command(*train_arguments(folder, "parent", **LONGER | {"max_steps": 150, "validate_every": 150, "save_every": 150}))
    return folder


def test_it_is_scored_before_and_after_and_one_setting_mixes_it_with_its_parent(folder, command):
    outcome = command(*train_arguments(folder, "child", select_best=False, **LONGER), "--from", folder / "parent")
    assert "Before the first update: validation" in outcome.err and "Before fine-tuning: validation" in outcome.out
    assert events(folder / "child", "valid_loss")[0] == pytest.approx(events(folder / "parent", "model_loss")[150])
    mixed = weights(folder / "child")
    command(
        *train_arguments(folder, "child", parent_share=0, select_best=False, **LONGER), "--from", folder / "parent"
    )  # no new update
    tuned, parent = weights(folder / "child"), weights(folder / "parent")
    assert not same_weights(folder / "child", folder / "parent")
    torch.testing.assert_close(mixed, {name: 0.8 * own + 0.2 * parent[name] for name, own in tuned.items()})


def test_a_corpus_that_makes_it_worse_gives_back_the_parent(folder, command, tmp_path):
    write_tsv(tmp_path / "train.tsv", [(source, "Baum Baum.") for source, _ in word_pairs(64)])
    (tmp_path / "valid.tsv").write_bytes((folder / "valid.tsv").read_bytes())
    outcome = command(*train_arguments(tmp_path, peak_learning_rate=0.05), "--from", folder / "parent")
    assert "the --from model, unchanged" in outcome.out and same_weights(tmp_path / "run", folder / "parent")


def test_replay_keeps_what_the_new_corpus_does_not_show(folder, command, tmp_path):
    for name, numbers in (("train", range(100, 200, 2)), ("valid", range(101, 120, 2))):
        write_tsv(tmp_path / f"{name}.tsv", [(f"{number}", "###!") for number in numbers])
    old = word_pairs(30, seed=5)

    def loss_on_old_pairs(model):
        return -sum(
            result.log_probability for result in Translator.from_pretrained(model).score(*zip(*old, strict=True))
        )

    losses = {}
    for weight in (None, 0):
        settings = {**LONGER, "replay_weight": weight, "parent_share": 0, "select_best": False}
        command(*train_arguments(tmp_path, f"run-{weight}", **settings), "--from", folder / "parent")
        losses[weight] = loss_on_old_pairs(tmp_path / f"run-{weight}") - loss_on_old_pairs(folder / "parent")
        learnt = events(tmp_path / f"run-{weight}", "valid_loss")
        assert learnt[60] < learnt[0] / 2
    assert losses[None] < losses[0] / 3


def test_it_resumes_exactly_and_needs_its_parent_for_that(folder, command, refusal, tmp_path):
    def arguments(name, steps):
        return *train_arguments(tmp_path, name, max_steps=steps, select_best=False), "--from", folder / "parent"

    for name, steps in (("straight", 8), ("stopped", 3), ("stopped", 8)):
        command(*arguments(name, steps))
    assert same_weights(tmp_path / "straight", tmp_path / "stopped")
    shutil.rmtree(tmp_path / "stopped/checkpoints/step-0")
    assert "which holds the --from model, is damaged" in refusal(*arguments("stopped", 9))
    assert "only for fine-tuning" in refusal(*train_arguments(tmp_path, "new", replay_weight=1))
