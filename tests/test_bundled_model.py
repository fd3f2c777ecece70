"""What the bundled model must do, and what its card says. Other tests that depend on wording use FRENCH_MODEL."""

import json
import re
from pathlib import Path

import torch
from transformers import AutoModel

from vanilla_transformer import Translator, bundled_model_path


def test_it_is_the_default_of_the_commands_and_loads_in_full_precision(command):
    translator = Translator.from_pretrained(bundled_model_path(), device="cpu")
    translation = translator.translate("Je suis étudiant.")
    assert "student" in translation
    assert command("translate", stdin="Je suis étudiant.".encode()).out == f"{translation}\n"
    assert translator.model.dtype == AutoModel.from_pretrained(bundled_model_path()).dtype == torch.float32


def test_it_scores_at_least_53(public_data, command):
    scores = json.loads(command("evaluate", "--test", public_data / "tatoeba-fr-en" / "valid", "--json").out)
    assert scores["bleu"] >= 53 and scores["sentences"] == 1000


def test_it_knows_greetings_labels_and_short_questions():
    right = {"Bonjour tout le monde.": "Hello everyone.", "Oui.": "Yes.", "Annuler": "Cancel", "Nom :": "Name:"}
    right |= {"Acheter du pain": "Buy bread", "Quelle heure est-il ?": "What time is it?"}
    assert Translator.from_pretrained(bundled_model_path()).translate(list(right)) == list(right.values())


def test_it_fails_as_its_card_says(command):
    limits = (Path(__file__).parents[1] / "model_card.md").read_text("utf-8").split("## Limits")[1]
    sources, translations = zip(*re.findall(r"(?m)^\| .+ \| (.+) \| (.+) \|$", limits)[1:], strict=True)
    assert command("translate", stdin="\n".join(sources).encode()).out.splitlines() == list(translations)


def test_the_demo_shows_what_fine_tuning_changes(tmp_path, command):
    lines = command("demo", "--output", tmp_path / "demo").out.splitlines()
    before, after = (" ".join(line for line in lines if label in line) for label in ("before:", "after: "))
    terms = [" folder", " settings", " tab", " update"]
    assert before != after and sum(term in after for term in terms) >= max(3, sum(term in before for term in terms))
