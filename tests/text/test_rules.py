"""What is not language is found whole, and ordinary text is left alone."""

import base64
import hashlib
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sample_text import ITEMS, spans_in

from vanilla_transformer.text import recognise
from vanilla_transformer.text.rules import RULES


@pytest.mark.parametrize("item", ITEMS)
def test_each_kind_of_span_is_found_whole(item):
    for text in (f"Voici {item} pour toi.", f"Regarde {item}.", f"Le mien ({item}), oui."):
        if not (item[0] in ":-" and "(" in text):
            assert spans_in(text) == [item]


@pytest.mark.parametrize(
    "text",
    [
        "50% de plus, 100%sûr.",
        "Il a 3 < 5 et 7 > 2.",
        "et/ou 1/2 km/h",
        "Ça coûte $4.50 : cher.",
        "2 * 3 * 4",
        "J.K. l'a.",
        "Attention :le prix est 5 euros /personne, pour 1 500 000 chiens.",
        "J`ai 20 %d'eau et j`aime les chat(s) à 12:30:45.",
        "Il a dit <<bonjour mon ami>>.",
        "It was approved.US labs began.",
    ],
)
def test_ordinary_text_has_no_span(text):
    assert spans_in(text) == []


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)
def test_each_rule_is_the_first_to_match_its_example(rule):
    before, after = {"[": ("", "a]"), "**": ("a", "") if "end" in rule.name else ("", "a"), "&": ("", "A")}.get(
        rule.example, ("a ", " b") if rule.name == "ampersand" else ("", "")
    )
    match = recognise._all_rules().search(before + rule.example + after)
    assert match[f"rule{RULES.index(rule)}"] == rule.example


FRAGMENTS = [*"aAbz019 .,:;!?()-'", "mm", "yy", "www", "12", "com", "\n", *(rule.example for rule in RULES)]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=5).map("".join))
def test_the_quick_hint_misses_no_match(text):
    assert recognise._HINT.search(text) or not recognise._all_rules().search(text)


def test_checksums_and_encoded_data_are_found_by_their_looks():
    for seed in range(200):
        data = random.Random(seed).randbytes(48)
        digests = [hashlib.new(name, data).hexdigest() for name in ("md5", "sha1", "sha256")]
        for item in (*digests, digests[0].upper(), base64.b64encode(data).decode()):
            assert spans_in(f"La clé est {item}.") == [item]
