"""A fine-tuned model keeps a share of its parent, and is never worse than it."""

import pytest
import torch
from toy_runs import events, same_weights, train_arguments, weights
from toys import word_pairs, write_tsv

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
    torch.testing.assert_close(mixed, {name: (own + parent[name]) / 2 for name, own in tuned.items()})


def test_a_corpus_that_makes_it_worse_gives_back_the_parent(folder, command, tmp_path):
    write_tsv(tmp_path / "train.tsv", [(source, "Baum Baum.") for source, _ in word_pairs(64)])
    (tmp_path / "valid.tsv").write_bytes((folder / "valid.tsv").read_bytes())
    outcome = command(*train_arguments(tmp_path, peak_learning_rate=0.05), "--from", folder / "parent")
    assert "the --from model, unchanged" in outcome.out and same_weights(tmp_path / "run", folder / "parent")
