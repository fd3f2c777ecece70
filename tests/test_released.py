"""What a release stored must open in every later one. Each archive has the script that wrote its files."""

import hashlib
import json
import re
import shutil
import tarfile
from pathlib import Path

import pytest
import torch
from processes import Python
from toy_runs import events, weights
from transformers import AutoModel, AutoTokenizer

from vanilla_transformer import Translator, bundled_model_path
from vanilla_transformer.hub.card import described_weights
from vanilla_transformer.hub.loading import weights_digest

ARCHITECTURES = ["transformer", "rnn", "rnn-attention", "conv"]
TRAIN = ["train", "--train", "train.tsv", "--valid", "valid.tsv", "--source-lang", "en", "--target-lang", "de"]
WITHOUT_THE_PACKAGE = """import json, sys
sys.modules["vanilla_transformer"] = None
from transformers import AutoModel, AutoTokenizer
expected = json.load(open("expected.json"))
for folder in sys.argv[1:]:
    model, tokenizer = (auto.from_pretrained(folder, trust_remote_code=True) for auto in (AutoModel, AutoTokenizer))
    batch = tokenizer(expected["sources"], text_target=expected["targets"], padding=True, return_tensors="pt")
    print(json.dumps([model(**batch).loss.item(), model.generate(**batch, max_new_tokens=8).tolist()]))
"""


@pytest.fixture(params=sorted(Path(__file__).with_name("released").glob("*.tar.xz")), ids=lambda path: path.name)
def expected(request, tmp_path, monkeypatch):
    """Unpacks a release's files into the working folder, and gives the results that it got from them."""
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("expected.json").read_text())


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_a_model_opens_whole_and_gives_the_same_results(expected, name):
    model, report = AutoModel.from_pretrained(name, output_loading_info=True)
    tokenizer = AutoTokenizer.from_pretrained(name)
    batch = tokenizer(expected["sources"], text_target=expected["targets"], padding=True, return_tensors="pt")
    assert not any(report.values()) and model(**batch).loss.item() == pytest.approx(expected[name]["loss"], rel=1e-5)
    assert model.generate(**batch, max_new_tokens=8).tolist() == expected[name]["tokens"]
    assert weights_digest(model).startswith(described_weights(Path(name, "README.md").read_text()))
    assert Translator.from_pretrained(name).translate_with_details(expected["sources"])[0].translations[0].text


def test_models_give_the_same_through_their_old_code_and_through_todays(expected):
    for name in ARCHITECTURES:
        for auto_class in (AutoModel, AutoTokenizer):
            auto_class.from_pretrained(name).save_pretrained(f"new-{name}")
        assert weights(Path(f"new-{name}")).keys() == weights(Path(name)).keys()
    folders = [*ARCHITECTURES, *(f"new-{name}" for name in ARCHITECTURES)]
    printed, _ = Python("-c", WITHOUT_THE_PACKAGE, *folders).finished()
    results = [[pytest.approx(expected[name]["loss"], rel=1e-5), expected[name]["tokens"]] for name in ARCHITECTURES]
    assert list(map(json.loads, printed.splitlines())) == results * 2

    transformer, rnn, conv = (
        {p.name for p in Path(f"new-{name}").glob("*.py")} for name in ("transformer", "rnn", "conv")
    )
    assert transformer - rnn == {"configuration_vanilla.py", "modeling_vanilla.py"} and len(transformer) == 11
    assert rnn - transformer == {"baseline_model.py", "baseline_rnn.py"} and conv - rnn == {"baseline_conv.py"}


def test_a_stopped_run_resumes_to_the_weights_of_the_unbroken_one(expected, command):
    assert "step-11" in command(*TRAIN, "--config", "recipe.toml", "--output", "stopped").err
    torch.testing.assert_close(weights(Path("stopped")), weights(Path("transformer")), atol=5e-4, rtol=0)
    assert AutoModel.from_pretrained("stopped").config.source_lang == "en"


@pytest.mark.parametrize("parent", ["replaced", "gone"])
def test_a_stopped_fine_tuning_in_fp16_resumes_whatever_became_of_its_parent(expected, command, parent):
    shutil.rmtree("transformer")
    if parent == "replaced":  # as bundled_model_path() was
        shutil.copytree(bundled_model_path(), "transformer")
    options = ["--from", "transformer", "--train", "train.tsv", "--config", "tuning.toml", "--output", "stopped-tuning"]
    assert "step-2" in command("train", *options, "--max-steps", 4).err
    assert 4 in events(Path("stopped-tuning"), "model")


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_the_recipe_in_a_card_trains_the_same_model_again(expected, command, name):
    Path("card.toml").write_text(re.search(r"```toml\n(.*?)```", Path(name, "README.md").read_text(), re.DOTALL)[1])
    command(*TRAIN, "--config", "card.toml", "--output", "again")
    assert events(Path("again"), "loss") == pytest.approx(events(Path(name), "loss"), rel=1e-3)


@pytest.mark.parametrize(("name", "digest"), [(("fr-en",), "400ea21a5998e972"), ((), "551c2d1eb479366b")])
def test_the_bundled_weights_never_change(name, digest):
    stored = Path(bundled_model_path(*name), "model.safetensors")
    assert hashlib.sha256(stored.read_bytes()).hexdigest().startswith(digest)


def test_an_adapter_of_the_first_release_opens_as_the_changelog_says_and_from_its_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(Path(__file__).with_name("released") / "e64985a-adapter", "my-adapter")
    changelog = (Path(__file__).parents[1] / "CHANGELOG.md").read_text("utf-8")
    exec(re.search(r"```python\n(.*?)```", changelog, re.DOTALL)[1], opened := {})
    translators = Translator(opened["model"], opened["tokenizer"]), Translator.from_pretrained("my-adapter")
    scores = [one.score("Il pleut.", "It is raining.").log_probability for one in translators]
    assert scores == pytest.approx([-3.15485] * 2, abs=1e-4)  # as that release gave; -3.29829 without the adapter
