import json
import subprocess
import sys
import unicodedata

import evaluate
import pytest
from toys import FRENCH_MODEL, write_tsv
from vanilla_training.evaluation.metrics import MEASURES, compared, score

from vanilla_transformer import metric_path

REFERENCES = ["The gate is shut tonight.", "Ŧwo ☃ boats left the bay.", "", "She reads, and he cooks.", "Rain falls."]
HYPOTHESES = [REFERENCES[0], "Two ships went out to sea. ", "Well", "She writes and they sleep.", "It is wet."]


def files(folder, hypotheses, references):
    for name, lines in (("hyp", hypotheses), ("ref", references)):
        (folder / name).write_text("\n".join(lines) + "\n", encoding="utf-8")
    return ["--hypotheses", folder / "hyp", "--references", folder / "ref"]


@pytest.mark.parametrize("language", ["en", "zh"])
def test_scores_and_signatures_are_those_of_sacrebleus_command(tmp_path, command, language):
    arguments = ["evaluate", *files(tmp_path, HYPOTHESES, REFERENCES), "--target-lang", language]
    ours = json.loads(command(*arguments, "--json").out)
    options = ["-i", tmp_path / "hyp", "-l", f"fr-{language}", "-m", "bleu", "chrf", "-w", "6"]
    bleu, chrf = json.loads(subprocess.check_output([sys.executable, "-m", "sacrebleu", tmp_path / "ref", *options]))
    assert (ours["bleu"], ours["chrf"]) == pytest.approx((bleu["score"], chrf["score"]))
    assert (ours["signature"], ours["chrf_signature"]) == (bleu["signature"], chrf["signature"])
    assert ours["bleu"] < 50 and ours["sentences"] == 5
    assert bleu["signature"] in command(*arguments).out


def test_unequal_files_give_both_counts_and_no_score(tmp_path, refusal):
    said = refusal("evaluate", *files(tmp_path, ["a"] * 9, ["a"] * 10))
    assert "hyp has 9 lines" in said and "ref has 10" in said


def test_references_are_scored_as_written(tmp_path, command, french):
    pairs = [("Je ne sais pas où il est.", "I don't know where he ☃ ĭs."), ("Il fait très froid.", "It's very cold.")]
    path = write_tsv(tmp_path / "test.tsv", pairs)
    path.write_bytes(path.read_bytes().replace(b"en\tde", b"fr\ten"))
    sources, references = zip(*pairs, strict=True)
    assert json.loads(command("evaluate", FRENCH_MODEL, "--test", path, "--json").out) == score(
        french.translate(sources), references, "en", MEASURES
    )


def test_japanese_is_not_scored_by_spaces():
    scores = score(["私は学生です。"], ["私は学生でした。"], "ja")
    assert scores["bleu"] > 10 and "tok:13a" not in scores["signature"]


@pytest.mark.parametrize("language", [[], ["--target-lang", "th"]])
def test_a_script_without_spaces_is_scored_by_character(tmp_path, command, language):
    thai = ["ฉันชอบกินข้าวผัด", "วันนี้อากาศดีมาก"]
    scores = json.loads(command("evaluate", *files(tmp_path, thai, thai), *language, "--json").out)
    assert scores["bleu"] == pytest.approx(100) and "tok:char" in scores["signature"]


def test_the_normal_form_changes_no_score(tmp_path, command):
    composed, apart = ([unicodedata.normalize(form, "Tôi là người Việt Nam ở Hà Nội.")] for form in ("NFC", "NFD"))
    scores = json.loads(command("evaluate", *files(tmp_path, apart, composed), "--json").out)
    (resampled,) = compared([composed], apart, "vi")
    by_module = evaluate.load(metric_path(), "chrf").compute(predictions=apart, references=composed)
    assert [scores["bleu"], scores["chrf"], resampled["chrf"], by_module["score"]] == pytest.approx([100] * 4)


@pytest.mark.parametrize("codes", [("zh", "zho", "cmn_Hans"), ("ja", "jpn", "ja-JP")])
def test_two_and_three_letter_codes_score_alike(codes):
    first, *others = (score(["我是一个好学生。"], ["我是一个好老师。"], code) for code in codes)
    assert first["bleu"] > 10 and others == [first] * 2


@pytest.mark.parametrize(("name", "signature"), [("bleu", "signature"), ("chrf", "chrf_signature")])
def test_the_evaluate_module_gives_the_same_scores_offline(name, signature):
    expected, module = score(HYPOTHESES, REFERENCES, "en"), evaluate.load(metric_path(), name)
    for references in (REFERENCES, [[text] for text in REFERENCES]):
        found = module.compute(predictions=HYPOTHESES, references=references)
        assert found == {"score": expected[name], "signature": expected[signature]}


def test_any_other_metric_can_be_added(tmp_path, command, refusal):
    arguments = ["evaluate", *files(tmp_path, HYPOTHESES, REFERENCES), "--json", "--metric"]
    scores = json.loads(command(*arguments, metric_path()).out)
    assert scores["metrics"][metric_path()]["score"] == scores["bleu"]
    assert "Cannot load the metric" in refusal(*arguments, tmp_path / "missing.py")
