"""The choice between the native engine and torch, which must never change a result."""

import copy
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from toys import FRENCH_MODEL
from transformers import GenerationConfig, pipeline

from vanilla_transformer import Translator, bundled_model_path
from vanilla_transformer.decoding.options import SearchOptions
from vanilla_transformer.decoding.text_search import TextSearch
from vanilla_transformer.engine import binding
from vanilla_transformer.engine.engine import Engine
from vanilla_transformer.errors import UserError, say_once
from vanilla_transformer.io.lines import read_lines
from vanilla_transformer.model.request import NEUTRAL

if binding.fault():
    pytest.skip("the native engine is not built", allow_module_level=True)

TEXTS = ["Je suis étudiant. Il fait <b>très</b> froid.", "Où est ma voiture ?"]


def opened(folder=FRENCH_MODEL, **options):
    return Translator.from_pretrained(folder, device="cpu", **options)


def score_of(translator):
    return translator.score("Il fait froid.", "It is cold.").log_probability


@pytest.fixture
def searches(monkeypatch):
    """Grows by one for each search on the engine."""
    calls, search = [], Engine.search
    monkeypatch.setattr(Engine, "search", lambda *arguments: calls.append(1) or search(*arguments))
    return calls


def test_translate_imports_neither_torch_nor_transformers(tmp_path):
    (terms := tmp_path / "terms.tsv").write_text("fr\ten\nvoiture\tautomobile\n")
    command = [sys.executable, "-X", "importtime", "-m", "vanilla_transformer", "translate", "--device", "cpu"]
    command += ["--glossary", terms, "--alignment", "--confidences", "--n-best", "2"]
    result = subprocess.run(command, input=TEXTS[1].encode(), capture_output=True, check=True)
    assert "automobile" in json.loads(result.stdout)["translations"][0]["text"]
    modules = {line.split("|")[-1].strip() for line in result.stderr.decode().splitlines()}
    assert "numpy" in modules and not modules & {"torch", "transformers"}


def test_each_way_in_takes_the_engine_unless_told_otherwise(command, searches, tmp_path):
    (pairs := tmp_path / "pairs.tsv").write_text("fr\ten\nIl fait froid.\tIt is cold.\n")
    for arguments in (["translate", FRENCH_MODEL], ["evaluate", FRENCH_MODEL, "--test", pairs]):
        out = command(*arguments, "--device", "cpu", "--backend", "Torch", stdin=b"Merci.\n").out
        assert not searches
        assert command(*arguments, "--device", "cpu", stdin=b"Merci.\n").out.splitlines()[0] == out.splitlines()[0]
        assert searches
        searches.clear()
    pipeline("translation", model=FRENCH_MODEL, device="cpu")("Merci.")
    assert searches


@pytest.mark.parametrize(
    ("model", "text"),
    [
        (bundled_model_path(), "tatoeba-fr-en/valid.fr"),
        (Path(__file__).parents[1] / "benchmarks/multi30k-en-de", "multi30k/valid.en"),
    ],
)
def test_both_give_the_same_on_real_text(public_data, model, text):
    lines = list(read_lines(public_data / text))[:100]
    native, on_torch = (
        [result.translations[0] for result in opened(model, backend=backend).translate_with_details(lines)]
        for backend in ("native", "torch")
    )
    assert [one.text for one in native] == [one.text for one in on_torch]
    assert [one.score for one in native] == pytest.approx([one.score for one in on_torch], abs=1e-4)


def test_both_give_the_same_details():
    native, on_torch = (
        opened(backend=backend, glossary={"voiture": "automobile"}).translate_with_details(
            TEXTS, n_best=3, confidences=True, alignment=True
        )
        for backend in ("native", "torch")
    )
    for own, wanted in zip(native, on_torch, strict=True):
        for found, expected in zip(own.translations, wanted.translations, strict=True):
            assert (found.text, found.alignment) == (expected.text, expected.alignment)
            assert dict(found.confidences) == pytest.approx(dict(expected.confidences), abs=1e-4)


def _scale_a_weight(model):
    model.decoder.layers[0].feed_forward.fc1.weight.data.mul_(0.5)


def _hook(model):
    model.decoder.layers[0].feed_forward.register_forward_hook(lambda *call: call[2] * 0.5)


def _remove_a_layer(model):
    del model.decoder.layers[0]


def _share_a_layer(model):
    model.decoder.layers[0] = model.decoder.layers[1]


def _change_a_setting(model):
    model.decoder.layers[0].self_attn_layer_norm.eps = 1.0


@pytest.mark.parametrize(
    ("change", "backend"),
    [
        (_scale_a_weight, "native"),
        *((one, "torch") for one in (_hook, _remove_a_layer, _share_a_layer, _change_a_setting)),
    ],
)
def test_a_change_to_the_model_takes_effect(change, backend):
    translator = opened()
    before = score_of(translator)
    assert not translator.model.training and translator.backend == "native"
    change(translator.model)
    expected = score_of(Translator(translator.model, translator.tokenizer, backend="torch"))
    assert score_of(translator) == pytest.approx(expected, abs=1e-4) != before
    assert translator.backend == backend


def test_what_the_engine_cannot_do_goes_to_torch_or_is_refused(refusal):
    assert opened(precision="bf16").backend == "torch"
    translator = opened()
    translator.model.generation_config.no_repeat_ngram_size = 2
    assert translator.backend == "torch"
    with pytest.raises(UserError, match="only the unchanged Transformer, on a CPU, in fp32 or int8"):
        opened(precision="bf16", backend="native")
    assert "backend must be one of native, torch, but is 'onnx'" in refusal("translate", "--backend", "onnx")


def test_copies_and_subclasses_work(french):
    class Shouting(Translator):
        def __init__(self, model, tokenizer, mark="!"):
            super().__init__(model, tokenizer)
            self.mark = mark

    other = Shouting.from_pretrained(FRENCH_MODEL, device="cpu", mark="?")
    assert other.mark == "?"
    for translator in (other, copy.deepcopy(opened())):
        assert translator.backend == "native" and translator.translate(TEXTS) == french.translate(TEXTS)


def _is_not_built(monkeypatch):
    monkeypatch.setattr(binding, "__package__", "vanilla_transformer.io")


def _needs_a_newer_runtime(monkeypatch):
    def load(_):
        raise OSError("libstdc++.so.6: version `GLIBCXX_3.4.30' not found")

    monkeypatch.setattr(binding.ctypes, "CDLL", load)


@pytest.mark.parametrize(("fault", "named"), [(_is_not_built, "is not built"), (_needs_a_newer_runtime, "GLIBCXX")])
def test_without_the_engine_torch_takes_over_and_one_line_says_so(french, monkeypatch, caplog, fault, named):
    expected = french.translate(TEXTS)
    monkeypatch.setattr(binding, "_load", binding._load.__wrapped__)
    fault(monkeypatch)
    say_once.cache_clear()
    translator = opened()
    assert [translator.translate(text) for text in TEXTS] == expected and translator.backend == "torch"
    assert caplog.text.count("install a C++ compiler") == caplog.text.count(named) == 1
    with pytest.raises(UserError, match=named):
        opened(backend="native")


@pytest.mark.parametrize("damage", ["cut", "empty", "missing", "shape"])
def test_a_damaged_weights_file_is_refused(tmp_path, damage):
    path = shutil.copytree(FRENCH_MODEL, tmp_path / "copy") / "model.safetensors"
    weights, name = load_file(path), "decoder.layers.1.feed_forward.fc1.weight"
    if damage in ("cut", "empty"):
        content = path.read_bytes()[: -9 if damage == "cut" else 0]
        path.unlink()
        path.write_bytes(content)
    else:
        weight = weights.pop(name)
        weights |= {name: weight[1:]} if damage == "shape" else {}
        save_file({key: value.clone() for key, value in weights.items()}, path, {"format": "pt"})
    with pytest.raises(UserError, match="Cannot load the model"):
        opened(path.parent)


def test_weights_in_bf16_reach_the_engine_through_torch(tmp_path):
    path = shutil.copytree(FRENCH_MODEL, tmp_path / "copy") / "model.safetensors"
    save_file({name: one.to(torch.bfloat16) for name, one in load_file(path).items()}, path, {"format": "pt"})
    native, on_torch = (opened(path.parent, backend=backend) for backend in ("native", "torch"))
    assert score_of(native) == pytest.approx(score_of(on_torch), abs=1e-4)


def test_the_neutral_settings_are_the_defaults_of_transformers():
    defaults = GenerationConfig._get_default_generation_params()
    assert {name: defaults.get(name, False) for name in NEUTRAL} == NEUTRAL


def test_a_changed_rate_of_dropout_leaves_the_engine_in_use():
    translator = Translator.from_pretrained(FRENCH_MODEL, device="cpu")
    translator.model.encoder.dropout.p = 0.9
    assert translator.backend == "native"


@pytest.mark.parametrize("length_penalty", [0.6, 1.6])
def test_dropping_hopeless_prefixes_seldom_changes_a_translation(french, public_data, length_penalty):
    texts = (public_data / "tatoeba-fr-en/valid.fr").read_text("utf-8").splitlines()[:150]
    options = SearchOptions(length_penalty=length_penalty)
    exact, quick = (TextSearch(french.search.model, options, is_exact).best(texts, 1) for is_exact in (True, False))
    assert sum(one.text != other.text for (one,), (other,) in zip(exact, quick, strict=True)) <= 3
