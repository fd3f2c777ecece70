import importlib.util
import os
import signal
import sys

import datasets
import pandas
import pytest
import torch
from accelerate.state import PartialState
from toy_runs import RECIPE, events, same_weights, train_arguments
from toys import word_pairs
from transformers.utils import logging
from vanilla_training import train
from vanilla_training.optim.updates import Updater

from vanilla_transformer import Translator, VanillaTransformerConfig, VanillaTransformerModel

PAIRS = word_pairs(71)
SHAPE = {name: RECIPE[name] for name in ("d_model", "d_ff", "num_heads", "encoder_layers", "decoder_layers")}
OWN_CODE = """import torch
from vanilla_transformer import VanillaTransformerModel
from vanilla_transformer.model.modeling_vanilla import FeedForward

class Scaled(FeedForward):
    def __init__(self, config):
        super().__init__(config)
        self.gain = torch.nn.Parameter(torch.ones(config.d_model))

    def forward(self, x):
        return super().forward(x) * self.gain

class ScaledModel(VanillaTransformerModel):
    def __init__(self, config):
        super().__init__(config)
        self.decoder.layers[0].feed_forward = Scaled(config)
"""


@pytest.fixture(autouse=True)
def no_curves(monkeypatch):
    monkeypatch.setattr("vanilla_training.run.finish.draw_curves", lambda *_: None)


def trained(output, corpus=PAIRS[:64], **options):
    settings = {**RECIPE, "max_steps": 4, "valid": PAIRS[64:], "source_lang": "en", "target_lang": "de", **options}
    return train(train=corpus, output=output, **settings)


@pytest.fixture(scope="module")
def by_command(tmp_path_factory, command):
    folder = tmp_path_factory.mktemp("command")
    command(*train_arguments(folder, max_steps=4))
    return folder


def records(pairs):
    return [{"de": german, "en": english} for english, german in pairs]


FORMS = {
    "path": lambda pairs, folder: folder / "train.tsv",
    "tuples": lambda pairs, _: pairs,
    "generator": lambda pairs, _: (list(pair) for pair in pairs),
    "dicts": lambda pairs, _: records(pairs),
    "columns": lambda pairs, _: dict(zip(("en", "de"), map(list, zip(*pairs, strict=True)), strict=True)),
    "frame": lambda pairs, _: pandas.DataFrame(records(pairs)),
    "dataset": lambda pairs, _: datasets.Dataset.from_dict({"translation": records(pairs[::-1])}).select(
        range(63, -1, -1)
    ),
    "splits": lambda pairs, _: datasets.DatasetDict(train=datasets.Dataset.from_list(records(pairs))),
    "several": lambda pairs, _: [pairs[:30], datasets.Dataset.from_list(records(pairs[30:]))],
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_a_corpus_trains_the_commands_model(form, by_command, tmp_path):
    translator = trained(tmp_path / "run", FORMS[form](PAIRS[:64], by_command))
    assert same_weights(tmp_path / "run", by_command / "run")
    texts = [source for source, _ in PAIRS[:3]]
    assert translator.translate_quietly(texts) == Translator.from_pretrained(tmp_path / "run").translate_quietly(texts)


def test_a_data_frame_can_be_the_validation_set(tmp_path):
    trained(tmp_path / "run", valid=pandas.DataFrame(records(PAIRS[64:])))
    assert events(tmp_path / "run", "valid_sentences") == {4: 7}


def test_a_call_resumes_unless_its_pairs_have_changed(tmp_path, by_command):
    trained(tmp_path / "run", max_steps=2)
    with pytest.raises(ValueError, match="the training corpus has changed"):
        trained(tmp_path / "run", PAIRS[1:64])
    trained(tmp_path / "run")
    assert same_weights(tmp_path / "run", by_command / "run")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_step": 3}, "no keyword 'max_step'; did you mean 'max_steps'"),
        ({"dropout": "high"}, "dropout must be a number"),
        ({"corpus": []}, "the training data is empty"),
        ({"corpus": 7}, "A corpus is a file"),
        ({"corpus": [("A dog.", 1.5)]}, "item 1: 'de' should be text"),
        ({"model": "runs/en-de"}, "see start_from"),
        ({"target_lang": None}, "Name the two languages"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing_behind(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        trained(tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def global_state():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    torch_state = torch.get_rng_state().tolist(), torch.get_num_threads(), torch.is_grad_enabled()
    return handlers, torch_state, dict(os.environ), dict(PartialState._shared_state), logging.is_progress_bar_enabled()


def test_ctrl_c_saves_and_raises_and_no_global_setting_changes(tmp_path, monkeypatch, by_command):
    def interrupting(self, update, step, *rest, plain=Updater.update):
        if step == 2:
            signal.raise_signal(signal.SIGINT)
        return plain(self, update, step, *rest)

    monkeypatch.setattr("vanilla_transformer.machine.allocator.keep_freed_memory", None)
    before = global_state()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Updater, "update", interrupting)
        trained(tmp_path / "run")
    assert (tmp_path / "run/checkpoints/step-2").is_dir() and global_state() == before
    trained(tmp_path / "run")
    assert global_state() == before and same_weights(tmp_path / "run", by_command / "run")


def test_a_class_without_changes_gets_the_baselines_recipe(tmp_path, by_command):
    class Same(VanillaTransformerModel):
        pass

    assert type(trained(tmp_path / "run", model=Same).model) is Same
    assert events(tmp_path / "run", "loss") == pytest.approx(events(by_command / "run", "loss"), rel=1e-5)


def test_an_object_with_a_changed_layer_is_trained_in_place_resumed_and_reloaded(tmp_path, monkeypatch):
    (tmp_path / "own_code.py").write_text(OWN_CODE)
    spec = importlib.util.spec_from_file_location("own_code", tmp_path / "own_code.py")
    monkeypatch.setitem(sys.modules, "own_code", own := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(own)
    model = own.ScaledModel(VanillaTransformerConfig(**SHAPE))
    for steps in (2, 6):  # a notebook's cell, run twice
        translator = trained(tmp_path / "run", model=model, max_steps=steps)
    assert translator.model is model and list(events(tmp_path / "run", "loss")) == [1, 2, 3, 4, 5, 6]
    assert not (tmp_path / "run/own_code.py").exists()
    assert not torch.equal(model.decoder.layers[0].feed_forward.gain, torch.ones(16))
    torch.testing.assert_close(own.ScaledModel.from_pretrained(tmp_path / "run").state_dict(), model.state_dict())
    with pytest.raises(ValueError, match="ScaledModel, which has code of its own"):
        Translator.from_pretrained(tmp_path / "run").model  # noqa: B018
    trusted = Translator.from_pretrained(tmp_path / "run", trust_remote_code=True)
    assert trusted.score(*PAIRS[0]).score == pytest.approx(translator.score(*PAIRS[0]).score)
    with pytest.raises(ValueError, match="class or modules has changed"):
        trained(tmp_path / "run")
    with pytest.raises(ValueError, match="d_ff is 32 in the model"):
        trained(tmp_path / "other", model=model, d_ff=64)


def test_a_loaded_object_is_fine_tuned_like_its_folder(tmp_path, by_command):
    trained(tmp_path / "folder", start_from=by_command / "run", vocab_size=None)
    trained(tmp_path / "object", model=VanillaTransformerModel.from_pretrained(by_command / "run"), vocab_size=None)
    assert same_weights(tmp_path / "folder", tmp_path / "object")
