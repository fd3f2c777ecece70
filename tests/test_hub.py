"""The real Hub client, pointed at a loopback double. It reads its address on import, so it runs in a new process."""

import json
import re
import socket
import types

import pytest
from hub_double import READ_TOKEN, WRITE_TOKEN, run_python, running_hub
from huggingface_hub import ModelCard
from huggingface_hub.errors import LocalEntryNotFoundError
from toy_runs import train_arguments
from toys import FRENCH_MODEL, toy_model
from vanilla_training.settings.job import Job
from vanilla_training.settings.recipes import Recipe, read_settings
from vanilla_training.setup.plan import Plan

from vanilla_transformer.hub import push
from vanilla_transformer.hub.card import model_card

PUSHES = """
import builtins, json, os, sys
from pathlib import Path
from commands import run_command
from transformers import AutoModel, AutoTokenizer, pipeline
import vanilla_transformer

def never(*_): raise AssertionError("something prompted")
builtins.input = never
train, (french, write_token, read_token) = json.loads(sys.argv[1]), sys.argv[2:]
said = {}
for name, token in (("no token", ""), ("bad token", "hf_unknown"), ("no permission", read_token)):
    os.environ["HF_TOKEN"] = token
    said[name] = run_command("push", french, "me/refused").err
said["early"] = run_command(*train, "--push-to-hub", "me/refused").err + str(Path(train[-1]).exists())
said["existing"] = run_command(*train, "--push-to-hub", "me/described").err + str(Path(train[-1]).exists())
os.environ["HF_TOKEN"] = write_token
said["train"] = run_command(*train, "--push-to-hub", "me/trained", "--private").out
said["own card"] = run_command("push", train[-1], "me/described").err
said["public"] = run_command("push", train[-1], "me/described", "--private").err
run_command("push", french, "me/fr-en")
said["translate"] = run_command("translate", "me/fr-en", stdin="Je suis étudiant.".encode()).out
said["pipeline"] = pipeline("translation", model="me/fr-en")("Je suis étudiant.")
for repo, later in (("me/exported", french), ("me/outdated", train[-1])):
    run_command("push", french, repo, "--onnx", "--precision", "int8")
    said[repo] = run_command("push", later, repo).err
model = AutoModel.from_pretrained(train[-1])
model.push_to_hub("me/changed", tags="legal")
model.lm_head.weight.data.mul_(2)
model.push_to_hub("me/changed")
model.push_to_hub("me/proposed", revision="dev", create_pr=True)
said["remote code"] = [name for name in sys.modules if name.startswith("transformers_modules.")]
print(json.dumps(said))
"""


@pytest.fixture(scope="module")
def pushed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hub")
    with running_hub() as hub:
        hub.repos["me/described"] = {"README.md": b"My own words."}
        arguments = [json.dumps(train_arguments(folder)), FRENCH_MODEL, WRITE_TOKEN, READ_TOKEN]
        yield hub, folder, json.loads(run_python(PUSHES, *arguments, endpoint=hub.url, home=folder / "home"))


def test_a_push_has_the_model_with_its_code_and_card_and_nothing_private(pushed):
    hub, folder, said = pushed
    assert "Uploaded" in said["train"] and hub.private == {"me/trained"}
    expected = {"config.json", "generation_config.json", "model.safetensors", "README.md"}
    for repo in ("me/trained", "me/fr-en", "me/changed"):
        files = hub.repos[repo]
        assert {name for name in files if not name.endswith(".py")} == expected | {
            "tokenizer.json",
            "tokenizer_config.json",
        }
        assert "modeling_vanilla.py" in files and files["model.safetensors"] in hub.large_files.values()
        assert not any(secret.encode() in data for data in files.values() for secret in (str(folder), WRITE_TOKEN))


def test_an_onnx_export_goes_beside_the_weights_and_stays_only_as_long_as_they_do(pushed, command, tmp_path):
    hub, _, said = pushed
    command("export", FRENCH_MODEL, "--to", "onnx", "--precision", "int8", "--output", tmp_path)
    graphs = {name: (tmp_path / name).read_bytes() for name in push.ONNX_FILES}
    assert hub.repos["me/exported"].keys() == hub.repos["me/fr-en"].keys() | graphs.keys()
    assert all(hub.repos["me/exported"][name] == content for name, content in graphs.items())
    assert not graphs.keys() & hub.repos["me/outdated"].keys()
    assert "removes the earlier ONNX export" in said["me/outdated"] and "ONNX" not in said["me/exported"]


def test_the_card_has_the_runs_own_figures_and_loses_them_when_the_weights_change(pushed, tmp_path):
    hub, folder, _ = pushed
    card = ModelCard(hub.repos["me/trained"]["README.md"].decode())
    assert (card.data.language, card.data.pipeline_tag) == (["en", "de"], "translation")
    bleu, chrf = card.data.eval_results
    assert "tok:13a" in bleu.metric_args["signature"] and chrf.metric_type == "chrf" and "train.tsv" in card.text
    (tmp_path / "r.toml").write_text(re.search(r"```toml\n(.*?)```", card.text, re.DOTALL)[1])
    stored = json.loads((folder / "run" / "checkpoints" / "step-20" / "state.json").read_text())["recipe"]
    job = Job(["corpus"], tmp_path, [], "en", "de", settings=read_settings(tmp_path / "r.toml"))
    assert Plan(job).recipe == Recipe().changed(**stored)
    assert b"Tatoeba" in hub.repos["me/fr-en"]["README.md"]
    changed = ModelCard(hub.repos["me/changed"]["README.md"].decode()).data
    assert not changed.eval_results and changed.tags == [*card.data.tags, "legal"]


def test_a_pull_request_can_be_opened_against_a_branch(pushed):
    assert "/api/models/me/proposed/commit/dev?create_pr=1" in pushed[0].posted


def test_with_the_package_a_hub_id_translates_without_remote_code(pushed, french):
    said, expected = pushed[2], french.translate("Je suis étudiant.")
    assert said["translate"] == expected + "\n" and said["pipeline"] == [{"translation_text": expected}]
    assert said["remote code"] == []


def test_without_the_package_the_cards_example_and_the_auto_classes_work(pushed, french, tmp_path):
    hub = pushed[0]
    example = re.search(r"```python\n(.*?)```", hub.repos["me/fr-en"]["README.md"].decode(), re.DOTALL)[1]
    code = f"""import sys
sys.modules["vanilla_transformer"] = sys.modules["vanilla_training"] = None
{example}
print(translate("Je suis étudiant.")[0]["translation_text"])
from transformers import AutoModel, AutoModelForSeq2SeqLM, AutoTokenizer
tokenizer = AutoTokenizer.from_pretrained(model, trust_remote_code=True)
for auto_class in (AutoModel, AutoModelForSeq2SeqLM):
    loaded = auto_class.from_pretrained(model, trust_remote_code=True)
    assert loaded.generation_config.num_beams == 4
    output = loaded.generate(**tokenizer(["Je suis étudiant."], return_tensors="pt"))
    print(tokenizer.decode(output[0], skip_special_tokens=True))
"""
    printed = run_python(code, endpoint=hub.url, home=tmp_path).splitlines()
    assert "translation_text" in printed[0] and printed[1:] == [french.translate("Je suis étudiant.")] * 3


def test_each_refusal_names_its_cause(pushed):
    hub, _, said = pushed
    assert "there is no token" in said["no token"] and "does not accept your token" in said["bad token"]
    assert "no permission" in said["no permission"] and "me/refused" not in hub.repos
    assert all("no permission" in said[name] and said[name].endswith("False") for name in ("early", "existing"))
    assert "exists and is public" in said["public"]


def test_no_network_is_named(refusal, monkeypatch):
    with socket.socket() as deaf:  # our own port, on which nothing listens
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        monkeypatch.setenv("HF_TOKEN", WRITE_TOKEN)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        said = refusal("push", FRENCH_MODEL, "me/model")
    assert "cannot be reached" in said and "refused" in said


def test_a_users_own_card_is_never_overwritten(pushed, command):
    hub, folder, said = pushed
    assert hub.repos["me/described"]["README.md"] == b"My own words." and "is kept" in said["own card"]
    card = folder / "run" / "README.md"
    command(*train_arguments(folder), "--max-steps", 21)
    assert "21 updates" in card.read_text()
    card.write_text(edited := card.read_text().replace("## Limits", "## What it cannot do"))
    assert "has been edited" in command(*train_arguments(folder), "--max-steps", 22).err
    assert card.read_text() == edited


def test_a_card_that_cannot_be_fetched_is_not_taken_for_absent():
    def unreachable(*_, **__):
        raise LocalEntryNotFoundError("the connection failed")

    with pytest.raises(LocalEntryNotFoundError):
        push._remote_card(types.SimpleNamespace(hf_hub_download=unreachable), "me/described", None)


def test_a_users_text_stays_text_in_the_card():
    name = "x\n---\n`<script>` [a](b)"
    card = ModelCard(model_card(toy_model(source_lang=name, target_lang="pt-BR")))
    assert card.data.language == ["pt"] and card.text.count("`` x --- `<script>` [a](b) ``") == 1
