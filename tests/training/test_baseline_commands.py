"""The baselines through the commands, from training to the Hub's way of loading."""

import json
import re
from pathlib import Path

import pytest
import torch
from processes import Python
from toy_runs import events, same_weights, train_arguments
from transformers import pipeline
from vanilla_training.settings.architectures import ARCHITECTURES
from vanilla_training.settings.job import Job
from vanilla_training.settings.presets import PRESETS
from vanilla_training.settings.recipes import Recipe, read_settings
from vanilla_training.setup.plan import Plan

from vanilla_transformer import Translator

BASELINES = ["rnn", "rnn-attention", "conv"]
TEXT = "old dog sees red boat."


@pytest.fixture(scope="module")
def runs(tmp_path_factory, command):
    folder = tmp_path_factory.mktemp("baselines")
    for name in BASELINES:
        said = command(*train_arguments(folder, name), "--architecture", name.upper()).err
        assert f"The architecture {name} has no num_heads" in said
    return folder


def plan(**settings):
    return Plan(Job(["corpus"], Path(), [], "en", "de", settings=settings))


@pytest.mark.parametrize("name", BASELINES)
def test_a_baseline_learns_translates_and_is_scored(runs, name, command):
    losses = events(runs / name, "valid_loss")
    assert losses[20] < losses[4] - 0.3
    translation = command("translate", runs / name, stdin=f"{TEXT}\n\n<b>red</b> {{name}} dog.\n".encode()).out
    first, blank, marked = translation.splitlines()
    assert first and not blank and re.search("<b>.*</b>", marked) and marked.count("{name}") == 1
    assert pipeline("translation", model=str(runs / name))(TEXT) == [{"translation_text": first}]
    assert json.loads(command("evaluate", runs / name, "--test", runs / "valid.tsv", "--json").out)["sentences"] == 7


@pytest.mark.parametrize("name", BASELINES)
def test_a_memory_guides_a_baseline(runs, name, monkeypatch):
    monkeypatch.setattr("vanilla_transformer.text.matches.has_borrowed", lambda *_: False)  # a toy cannot judge that
    translator = Translator.from_pretrained(runs / name)
    translator.add_to_memory("red dog sees old tree", "Vogel mag Boot.")
    assert translator.translate_quietly(["red dog sees old tree."]) == ["Vogel mag Boot."]


@pytest.mark.parametrize("name", BASELINES[1:])
def test_a_resumed_baseline_equals_an_unbroken_one(runs, name, command):
    arguments = train_arguments(runs, f"{name}-resumed", architecture=name)
    command(*arguments, "--max-steps", 11)
    command(*arguments)
    assert same_weights(runs / name, runs / f"{name}-resumed")


def test_a_run_keeps_its_architecture(runs, command, refusal):
    assert "architecture was 'rnn'" in refusal(*train_arguments(runs, "rnn"), "--architecture", "conv")
    tune = [*train_arguments(runs, "tuned", max_steps=2, vocab_size=vocabulary(runs)), "--from", runs / "rnn-attention"]
    assert "architecture is 'rnn-attention'" in refusal(*tune, "--architecture", "rnn")
    command(*tune)
    assert Translator.from_pretrained(runs / "tuned").model.config.attention


def vocabulary(runs):
    return json.loads((runs / "rnn" / "config.json").read_text())["vocab_size"]


@pytest.mark.parametrize("name", BASELINES[1:])
def test_attention_is_drawn_where_there_is_some(runs, name, command, refusal, tmp_path):
    maps = Translator.from_pretrained(runs / name).attention(TEXT, "alt Hund sieht rot Boot.")
    assert maps.encoder is maps.decoder is None and maps.cross.weights.shape == (1, 1, 7, 7)
    assert maps.cross.weights.sum(3) == pytest.approx(1, abs=1e-5)
    draw = ["attention", runs / name, "--text", TEXT, "--translation", "alt Hund.", "--output"]
    for file in (tmp_path / "a.svg", tmp_path / "a.html"):
        command(*draw, file)
        assert "Encoder-decoder attention" in file.read_text() and "self-attention" not in file.read_text()
    assert "one of cross" in refusal(*draw, tmp_path / "b.svg", "--kind", "encoder")


def test_what_a_baseline_lacks_is_refused_with_its_cause(runs, refusal, tmp_path):
    assert "has no attention" in refusal("attention", runs / "rnn", "--text", TEXT, "--output", tmp_path / "a.png")
    assert "has no attention" in refusal("translate", runs / "rnn", "--alignment", "--output", tmp_path / "out")
    assert "only a Transformer" in refusal("export", runs / "conv", "--to", "marian", "--output", tmp_path / "m")
    assert "choose from transformer, rnn" in refusal(*train_arguments(runs, "x"), "--architecture", "mamba")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("name", BASELINES)
def test_the_card_names_the_architecture_and_its_recipe_repeats_the_run(runs, name, tmp_path):
    card = (runs / name / "README.md").read_text()
    assert "Vaswani" not in card and ("Gehring" if name == "conv" else "recurrent") in card
    (tmp_path / "r.toml").write_text(re.search(r"```toml\n(.*?)```", card, re.DOTALL)[1])
    again = plan(**read_settings(tmp_path / "r.toml"))
    stored = json.loads((runs / name / "checkpoints" / "step-20" / "state.json").read_text())["recipe"]
    own = stored.keys() - ARCHITECTURES[name].foreign_settings
    assert again.recipe.select(own) == Recipe().changed(**stored).select(own) and not list(again.remarks())


@pytest.mark.parametrize("preset", PRESETS)
def test_all_architectures_of_a_preset_are_about_as_large(preset):
    counts = []
    for settings in (*({"architecture": name} for name in ARCHITECTURES), {"architecture": "rnn", "cell": "lstm"}):
        own = plan(preset=preset, **settings)
        with torch.device("meta"):
            counts.append(own.architecture.model_class(own.architecture.config(own.recipe)).num_parameters())
    assert max(counts) < 1.03 * min(counts)


def test_a_baseline_takes_larger_steps_with_the_fast_method_alone():
    def rates(**settings):
        recipe = plan(**settings).recipe
        return recipe.optimisation.muon_learning_rate, recipe.optimisation.peak_learning_rate

    assert rates() == (0.01, 0.003) and rates(architecture="rnn") == rates(architecture="conv") == (0.02, 0.006)
    assert rates(architecture="rnn", method="paper") == (0, 0.003)
    assert rates(architecture="rnn", peak_learning_rate=0.001) == (0.02, 0.001)


def test_a_saved_baseline_loads_without_the_package(runs):
    code = """import sys
sys.modules["vanilla_transformer"] = None
from transformers import pipeline
for folder in sys.argv[2:]:
    print(pipeline("translation", model=folder, trust_remote_code=True)(sys.argv[1])[0]["translation_text"].strip())
    print(pipeline("feature-extraction", model=folder, trust_remote_code=True)(sys.argv[1])[0][1][0])
"""
    folders, expected = [str(runs / name) for name in BASELINES[1:]], []
    printed, _ = Python("-c", code, TEXT, *folders).finished()
    for translator in map(Translator.from_pretrained, folders):
        model, batch = translator.model, translator.tokenizer(TEXT, return_tensors="pt").to(translator.model.device)
        expected.append(translator.tokenizer.decode(model.generate(**batch)[0], skip_special_tokens=True).strip())
        expected.append(pytest.approx(model.get_encoder()(**batch).last_hidden_state[0, 1, 0].item(), abs=1e-4))
    assert [float(line) if index % 2 else line for index, line in enumerate(printed.splitlines())] == expected
