"""Ensembles, `compare`, and the further options of `evaluate`."""

import itertools
import json
import re
import subprocess
import sys

import lxml.html
import pytest
import torch
from toy_runs import train_arguments
from toys import FRENCH_MODEL, word_pairs, write_tsv

from vanilla_transformer import Translator

PAIRS = word_pairs(71)
SOURCES = [source for source, _ in PAIRS[64:]]


@pytest.fixture(scope="module")
def models(tmp_path_factory, command):
    folder = tmp_path_factory.mktemp("members")
    for name, settings in (("a", {}), ("b", {"seed": 2, "d_model": 24}), ("c", {"architecture": "rnn"})):
        command(*train_arguments(folder, name, validate_every=20, save_every=20, **settings))
    return [folder / name for name in "abc"]


@torch.no_grad()
def test_an_ensemble_searches_by_the_mean_of_its_models_probabilities(models):
    members, ensemble = (
        [Translator.from_pretrained(own) for own in models],
        Translator.from_pretrained(models, raw=True),
    )
    assert ensemble.backend == "torch"
    tokenizer = members[0].tokenizer
    for source, result in zip(
        SOURCES, ensemble.translate_with_details(SOURCES, confidences=True, alignment=True), strict=True
    ):
        best = result.translations[0]
        labels = torch.tensor([tokenizer.convert_tokens_to_ids([own.token for own in best.confidences])])
        each = [
            own.model(**tokenizer([source], return_tensors="pt"), labels=labels).logits.softmax(2) for own in members
        ]
        expected = torch.stack(each).mean(0).gather(2, labels[..., None]).flatten()
        assert best.log_probability == pytest.approx(float(expected.log().sum()), abs=1e-3)
        assert [own.confidence for own in best.confidences] == pytest.approx(expected.tolist(), abs=1e-4)


def test_an_ensemble_of_one_model_twice_is_that_model():
    texts, glossary = ["Le <b>chien</b> de {name} dort.", "Il pleut. Je reste ici."], {"chien": "hound"}
    alone, twice = (Translator.from_pretrained([FRENCH_MODEL] * count, glossary=glossary) for count in (1, 2))
    assert twice.translate(texts) == alone.translate(texts)


def test_the_commands_take_an_ensemble_and_refuse_one_that_cannot_be(models, command, refusal, tmp_path):
    expected, test = Translator.from_pretrained(models[:2]).translate_quietly(SOURCES), models[0].parent / "valid.tsv"
    flags = [models[0], "--ensemble", models[1]]
    assert command("translate", *flags, stdin="\n".join(SOURCES).encode()).out.splitlines() == expected
    command("evaluate", *flags, "--test", test, "--output", tmp_path / "saved")
    assert (tmp_path / "saved").read_text("utf-8").splitlines() == expected
    assert "already exists" in refusal("evaluate", *flags, "--test", test, "--output", tmp_path / "saved")
    assert f"{models[0]} and {FRENCH_MODEL} have different tokenizers" in refusal(
        "translate", models[0], "--ensemble", FRENCH_MODEL
    )
    assert "runs on torch" in refusal("translate", *flags, "--backend", "native")
    command(*({"en": "de", "de": "en"}.get(word, word) for word in train_arguments(tmp_path, max_steps=1)))
    assert "translate en:de and de:en" in refusal("translate", models[0], "--ensemble", tmp_path / "run")


@pytest.fixture
def files(tmp_path):
    pairs = [*word_pairs(60), ("<script>alert(1)</script>", "<img src=x> & Hund")]
    references = [target for _, target in pairs]
    systems = {"ref": references, "good": [text.replace("Hund", "Katze") for text in references]}
    systems |= {"poor": [text.replace("u", "o").replace("a", "e") for text in references], "same": systems["good"]}
    for name, lines in systems.items():
        (tmp_path / name).write_text("".join(line + "\n" for line in lines), encoding="utf-8")
    return ["--test", write_tsv(tmp_path / "test.tsv", pairs), "--source-lang", "en", "--target-lang", "de"]


def test_compare_gives_what_sacrebleus_own_command_does(files, tmp_path, command):
    systems = [str(tmp_path / name) for name in ("good", "poor", "same")]
    found = list(map(json.loads, command("compare", *systems, *files, "--json").out.splitlines()))
    flags = ["-i", *systems[:2], "-m", "bleu", "chrf", "--chrf-word-order", "2", "--paired-bs", "-f", "text", "-w", "3"]
    theirs = subprocess.check_output(
        [sys.executable, "-X", "utf8", "-m", "sacrebleu", tmp_path / "ref", *flags]
    ).decode()
    assert [own["system"] for own in found] == systems and found[2]["p_value"] == 1
    assert f"p = {found[1]['p_value']:.4f}" in theirs and found[0]["chrf"] != found[0]["chrf_plus_plus"]
    for own, key in itertools.product(found, ("bleu", "chrf_plus_plus")):
        assert re.search(rf"{own[key]:.3f} \(\S+ ± {own[f'{key}_interval']:.3f}\)", theirs)
    alone = json.loads(command("evaluate", "--hypotheses", systems[0], *files, "--interval", "--json").out)
    assert alone.items() <= found[0].items() and alone["chrf_interval"] > 0


def test_the_page_has_the_widest_gap_first_and_keeps_text_text(files, tmp_path, command, refusal):
    arguments = ["compare", tmp_path / "good", tmp_path / "poor", *files, "--output", tmp_path / "page.html"]
    command(*arguments)
    page = lxml.html.parse(tmp_path / "page.html").getroot()
    gaps = [abs(int(table[-1][2].text) - int(table[-2][2].text)) for table in page.iter("table")]
    assert gaps[0] > gaps[-1] and all(later <= earlier + 1 for earlier, later in itertools.pairwise(gaps))
    assert not page.xpath("//script | //img") and "<img src=x>" in page.text_content()
    assert "already exists" in refusal(*arguments)


def test_compare_takes_models_and_names_what_does_not_fit(models, tmp_path, command, refusal):
    test = ["--test", models[0].parent / "valid.tsv"]
    scores = json.loads(command("evaluate", models[0], *test, "--output", tmp_path / "out", "--json").out)
    first, second = map(json.loads, command("compare", models[0], tmp_path / "out", *test, "--json").out.splitlines())
    assert first["chrf"] == second["chrf"] == scores["chrf"] and first["p_value"] is None
    assert "at least two" in refusal("compare", models[0], *test)
    assert f"{FRENCH_MODEL}: This model does not translate" in refusal("compare", models[0], FRENCH_MODEL, *test)
    (tmp_path / "out").write_text("one line\n")
    assert "has 1 lines but" in refusal("compare", models[0], tmp_path / "out", *test)
