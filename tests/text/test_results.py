"""Alternatives, confidences, scoring, alignment and warnings."""

import itertools
import json
import math
import os
import time

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from processes import Python, only_on_linux
from toys import FRENCH_MODEL, answering

from vanilla_transformer import Translator
from vanilla_transformer.errors import UserError
from vanilla_transformer.text.inline import Unit
from vanilla_transformer.text.results import Rendering, best_combinations

WALK = "Nous avons marché jusqu'au vieux port."


@pytest.mark.parametrize("text", [WALK, f"Il pleut. {WALK}", "Le chien de {name} est <b>très</b> vieux."])
def test_the_three_best_differ_fall_in_score_and_start_with_the_ordinary_result(french, text):
    translator = Translator(french.model, french.tokenizer, beam_size=5)
    (result,) = translator.translate_with_details([text], n_best=3)
    texts, scores = zip(*((found.text, found.score) for found in result.translations), strict=True)
    assert len(set(texts)) == 3 and list(scores) == sorted(scores, reverse=True)
    assert texts[0] == translator.translate(text)
    assert all(found.count("{name}") == text.count("{name}") for found in texts)


def test_the_beam_widens_unless_the_user_chose_it(french, refusal):
    assert len(french.translate_with_details([WALK], n_best=8)[0].translations) >= 7
    with pytest.raises(UserError, match="beam of size 2"):
        Translator(french.model, french.tokenizer, beam_size=2).translate_with_details([WALK], n_best=3)
    assert "--beam-size of at least 3" in refusal("translate", FRENCH_MODEL, "--n-best", 3, "--beam-size", 2)


@given(st.lists(st.lists(st.integers(-20, 0), min_size=1, max_size=3), max_size=4), st.integers(1, 5))
def test_the_best_combinations_are_those_of_trying_all(scores, count):
    options = [[Rendering(Unit(), score) for score in own] for own in scores]
    found = [sum(one.score for one in taken) for taken in best_combinations(options, count)]
    assert found == sorted(map(sum, itertools.product(*scores)), reverse=True)[:count]


def test_confidences_add_up_to_the_log_probability_that_scoring_and_the_model_give(french):
    (found,) = french.translate_with_details([WALK, "Oui."], confidences=True)[0].translations
    scored = french.score(WALK, found.text)
    batch = french.tokenizer([WALK], text_target=[found.text], return_tensors="pt")
    with torch.no_grad():
        plain = -float(french.model(**batch).loss) * batch["labels"].shape[1]
    total = sum(math.log(confidence) for _, confidence in found.confidences)
    assert [total, found.log_probability, scored.log_probability] == pytest.approx([plain] * 3, abs=1e-3)
    assert scored.score == pytest.approx(found.score, abs=1e-3)
    assert "".join(token for token, _ in found.confidences) == f" {found.text}</s>"


def test_scoring_takes_lists_and_refuses_what_it_cannot_score(french):
    right, wrong, empty = french.score(["Le chat dort."] * 3, ["The cat is sleeping.", "I like tea.", ""])
    assert right.score > wrong.score and len(empty.confidences) == 1
    assert french.score("une voiture rouge", "a red car", alignment=True).alignment == [(0, 0), (1, 2), (2, 1)]
    with pytest.raises(UserError, match="2 sources but 1"):
        french.score(["a", "b"], ["a"])
    with pytest.raises(UserError, match="limit for scoring"):
        french.score("chat " * 2000, "cat")


def test_the_score_command_filters_a_corpus(tmp_path, command):
    good, bad = ("Le chat dort.", "The cat is sleeping."), ("Il pleut.", "My uncle sells old books.")
    (tmp_path / "pairs.tsv").write_text("fr\ten\n" + "".join(f"{fr}\t{en}\n" for fr, en in (good, bad)))
    assert len(command("score", FRENCH_MODEL, "--corpus", tmp_path / "pairs.tsv").out.splitlines()) == 2
    outcome = command("score", FRENCH_MODEL, "--corpus", tmp_path / "pairs.tsv", "--min-confidence", 0.2)
    assert "below --min-confidence: 1" in outcome.err
    (tmp_path / "kept.jsonl").write_text(outcome.out)
    kept = command("corpus", tmp_path / "kept.jsonl", "--source-lang", "fr", "--target-lang", "en", "--jsonl").out
    assert json.loads(kept) == {"translation": {"fr": good[0], "en": good[1]}}


def test_the_score_command_links_the_words_of_the_given_pair(tmp_path, command):
    (tmp_path / "pairs.tsv").write_text("fr\ten\nune voiture rouge\ta red car\n")
    line = command("score", FRENCH_MODEL, "--corpus", tmp_path / "pairs.tsv", "--alignment").out
    assert json.loads(line)["alignment"] == [[0, 0], [1, 2], [2, 1]]


def test_alignment_counts_the_words_of_the_whole_text_in_a_padded_batch(french):
    texts = ["La voiture rouge est vieille.", WALK * 2, "Il pleut.  J'ai une <b>voiture</b> rouge 🎂"]
    short, _, long = (result.translations[0] for result in french.translate_with_details(texts, alignment=True))
    assert short.text == "The red car is old." and {(1, 2), (2, 1), (4, 4)} <= set(short.alignment)
    assert all(0 <= i < 5 and 0 <= j < 5 for i, j in short.alignment)
    assert short.alignment == french.translate_with_details(texts[:1], alignment=True)[0].translations[0].alignment
    pairs = {(texts[2].split()[i], long.text.split()[j]) for i, j in long.alignment}
    assert {("pleut.", "raining."), ("<b>voiture</b>", "<b>car</b>"), ("rouge", "red"), ("🎂", "🎂")} <= pairs


def test_the_forms_of_the_output(command):
    stdin = b"Le chat est noir.\n\n"
    assert (
        command("translate", FRENCH_MODEL, "--alignment", stdin=stdin).out
        == "The cat is black. ||| 0-0 1-1 2-2 3-3\n ||| \n"
    )
    rows = [
        line.split(" ||| ") for line in command("translate", FRENCH_MODEL, "--n-best", 2, stdin=stdin).out.splitlines()
    ]
    assert [row[0] for row in rows] == ["0", "0", "1"] and float(rows[0][2]) > float(rows[1][2])
    plain, blank = map(
        json.loads, command("translate", FRENCH_MODEL, "--json", "--n-best", 2, stdin=stdin).out.splitlines()
    )
    assert [list(found) for found in plain["translations"]] == [["text", "score"]] * 2
    assert blank == {"translations": [{"text": "", "score": 0.0}], "warnings": []}
    (full,) = json.loads(command("translate", FRENCH_MODEL, "--confidences", "--alignment", stdin=stdin[:-1]).out)[
        "translations"
    ]
    assert full["alignment"] == "0-0 1-1 2-2 3-3" and full["confidences"][1]["token"] == " cat"


@pytest.mark.parametrize(
    ("source", "text", "expected"),
    [
        ("Le chien est grand.", "The dog is big and big and big and big.", "repeats itself"),
        ("Non, non, non.", "No, no, no.", None),
        (
            "Oui.",
            "This is what the old man told me when we met by the river on that cold day in the hills.",
            "far longer",
        ),
        (
            "Nous avons marché jusqu'au vieux port, où les bateaux rentraient avec le poisson de la nuit.",
            "Yes.",
            "far shorter",
        ),
        ("Il a 1 234 euros.", "He has 1,234 euros.", None),
        ("Il est né en 1987.", "He was born in 1978.", "lacks the number 1987"),
    ],
)
def test_suspect_output_is_named(french, source, text, expected):
    (result,) = answering(french, text).translate_with_details([source])
    assert len(result.warnings) == bool(expected) and all(expected in doubt for doubt in result.warnings)


@only_on_linux
def test_at_a_terminal_each_line_is_answered_before_the_next_is_typed():
    keyboard, terminal = os.openpty()
    code = "import sys; sys.stdin = open(sys.argv.pop()); from vanilla_transformer.cli.main import main; main()"
    typing = Python("-c", code, "translate", FRENCH_MODEL, os.ttyname(terminal))
    try:
        os.write(keyboard, b"Le chat est noir.\n")
        deadline = time.monotonic() + 120
        while typing.outputs[0].read_text() != "The cat is black.\n":
            assert typing.process.is_alive() and time.monotonic() < deadline
            time.sleep(0.05)
    finally:
        os.write(keyboard, b"\x04")
    assert typing.finished()[1].count("> ") == 2
    os.close(keyboard), os.close(terminal)
