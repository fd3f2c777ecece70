"""What any model must do to be the bundled one. Tests that depend on a model's wording use tests/french_model."""

import json

import torch
from transformers import AutoModel

from vanilla_transformer import Translator, bundled_model_path


def test_it_is_the_default_of_the_commands_and_loads_in_full_precision(command):
    translator = Translator.from_pretrained(bundled_model_path(), device="cpu")
    translation = translator.translate("Je suis étudiant.")
    assert "student" in translation
    assert command("translate", stdin="Je suis étudiant.".encode()).out == f"{translation}\n"
    assert translator.model.dtype == AutoModel.from_pretrained(bundled_model_path()).dtype == torch.float32


def test_it_scores_at_least_52(public_data, command):
    scores = json.loads(command("evaluate", "--test", public_data / "tatoeba-fr-en" / "valid", "--json").out)
    assert scores["bleu"] >= 52 and scores["sentences"] == 1000


def test_the_demo_shows_what_fine_tuning_changes(tmp_path, command):
    lines = command("demo", "--output", tmp_path / "demo").out.splitlines()
    before, after = (" ".join(line for line in lines if label in line) for label in ("before:", "after: "))
    terms = [" folder", " settings", " tab", " update"]
    assert before != after and sum(term in after for term in terms) >= max(3, sum(term in before for term in terms))
