import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from processes import Python
from toy_runs import RECIPE, events, write_recipe
from toys import word_pairs
from transformers import AutoModel, AutoModelForSeq2SeqLM, AutoTokenizer, pipeline
from vanilla_training.corpus.mixture import balanced

from vanilla_transformer import Translator

pytestmark = pytest.mark.filterwarnings("ignore:.*suspect", "ignore:.*length limit")
PAIRS = [pair for pair in word_pairs(700) if pair[0].count(" ") < 3]
# The same source must give either language, so only the tag can tell them apart.
DUTCH = [(english, " ".join(word[::-1] + "je" for word in english[:-1].split()) + ".") for english, _ in PAIRS]
SOURCES = [english for english, _ in PAIRS[:12]]
WITHOUT_THE_PACKAGE = """import sys
sys.modules["vanilla_transformer"] = None
from transformers import pipeline
translate = pipeline("translation", model=sys.argv[1], trust_remote_code=True)
print(translate(sys.argv[2], tgt_lang="nl")[0]["translation_text"])
"""


def language_of(text):
    return "nl" if "je" in text else "de"


def write_corpora(folder):
    for language, texts in zip(("en", "de"), zip(*PAIRS, strict=True), strict=True):
        (folder / f"train.{language}").write_text("\n".join(texts), encoding="utf-8")
    (folder / "dutch.csv").write_text("NL;EN\n" + "".join(f"{dutch};{english}\n" for english, dutch in DUTCH[:90]))
    return ["--train", folder / "train", "--train", folder / "dutch.csv"]


@pytest.fixture(scope="module")
def model(tmp_path_factory, command):
    folder = tmp_path_factory.mktemp("directions")
    settings = {"d_model": 32, "vocab_size": 420, "batch_tokens": 400, "max_steps": 150, "joined_fraction": 0.2}
    recipe = write_recipe(folder / "recipe.toml", {**RECIPE, **settings, "validate_every": 150, "save_every": 150})
    directions = [f"--direction={direction}" for direction in ("en:de", "DE:en", "en:nl")]
    command("train", *write_corpora(folder), *directions, "--config", recipe, "--output", folder / "run")
    return folder / "run"


def test_the_model_remembers_its_directions_and_is_validated_on_each(model):
    assert AutoModel.from_pretrained(model).config.directions == [["en", "de"], ["de", "en"], ["en", "nl"]]
    each = [events(model, f"valid_chrf/{direction}")[150] for direction in ("en:de", "de:en", "en:nl")]
    assert min(each) > 20 and events(model, "valid_chrf")[150] == pytest.approx(sum(each) / 3)
    card = (model / "README.md").read_text()
    assert "config: en:nl" in card and 'tgt_lang="de"' in card


def test_a_memory_guides_its_own_direction_alone(model):
    translator, source = Translator.from_pretrained(model), "red dog sees"
    translator.add_to_memory(f"{source} tree.", "Vogel Vogel Vogel Baum.", source_lang="en", target_lang="de")
    german, dutch = (translator.translate_with_details([f"{source} boat."], target_lang=own)[0] for own in ("de", "nl"))
    assert german.matches and not dutch.matches and language_of(german.translations[0].text) == "de"


@pytest.mark.parametrize("language", ["de", "nl"])
def test_every_way_to_translate_obeys_the_target_language(model, language, command, tmp_path):
    native = Translator.from_pretrained(model, backend="native")
    expected = native.translate(SOURCES, target_lang=language)
    assert set(map(language_of, expected)) == {language}
    assert Translator.from_pretrained(model, backend="torch", target_lang=language).translate(SOURCES) == expected
    assert native.translate([f">>{language}<< {text}" for text in SOURCES]) == expected
    stdin = "\n".join(SOURCES).encode()
    assert command("translate", model, "--target-lang", language.upper(), stdin=stdin).out.splitlines() == expected
    for translate in (
        pipeline("translation", model=model, tgt_lang=language),
        pipeline(f"translation_en_to_{language}", model=model),
    ):
        assert [found["translation_text"] for found in translate(SOURCES)] == expected

    tokenizer, tagged = AutoTokenizer.from_pretrained(model), [f">>{language}<< {text}" for text in SOURCES]
    batch, plain = tokenizer(tagged, padding=True, return_tensors="pt"), AutoModel.from_pretrained(model)
    assert tokenizer.batch_decode(plain.generate(**batch), skip_special_tokens=True) == expected
    greedy = tokenizer.batch_decode(plain.generate(**batch, num_beams=1, max_new_tokens=9), skip_special_tokens=True)
    for kind in ("marian", "ctranslate2"):
        command("export", model, "--to", kind, "--output", tmp_path / kind)
    marian = AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "marian")
    assert (
        tokenizer.batch_decode(marian.generate(**batch, num_beams=1, max_new_tokens=9), skip_special_tokens=True)
        == greedy
    )
    exported = pytest.importorskip("ctranslate2").Translator(str(tmp_path / "ctranslate2"))
    results = exported.translate_batch(
        [tokenizer.tokenize(text, add_special_tokens=True) for text in tagged], beam_size=1, max_decoding_length=9
    )
    assert [tokenizer.convert_tokens_to_string(result.hypotheses[0]) for result in results] == greedy


def test_the_pipeline_chooses_without_the_package(model):
    printed, _ = Python("-c", WITHOUT_THE_PACKAGE, str(model), SOURCES[0]).finished()
    assert printed.strip() == Translator.from_pretrained(model).translate(SOURCES[0], target_lang="nl")


def test_scores_pictures_and_glossaries_follow_the_direction(model, tmp_path):
    (tmp_path / "terms.csv").write_text("en,de,nl\ndog,Baum,taobje\n")
    translator = Translator.from_pretrained(model, glossary=tmp_path / "terms.csv")
    assert "Baum" in translator.translate("old dog.", target_lang="de")
    assert "taobje" in translator.translate("old dog.", target_lang="nl")
    right, wrong = (translator.score(*PAIRS[0], target_lang=language).log_probability for language in ("de", "nl"))
    assert right > wrong + 3
    assert language_of(translator.attention(SOURCES[0], target_lang="nl").translation) == "nl"
    assert ">>nl<<" in translator.translate("old >>nl<< tree.", target_lang="de")


def test_a_missing_or_unknown_choice_lists_the_directions(model, command, refusal):
    listed, test = "en:de, de:en, en:nl", model.parent / "train"
    for choice in ([], ["--target-lang", "fr"]):
        assert listed in refusal("translate", model, *choice) and listed in refusal(
            "evaluate", model, "--test", test, *choice
        )
    for choice in (None, "fr"):
        with pytest.raises(ValueError, match=listed):
            Translator.from_pretrained(model).translate("old dog.", target_lang=choice)
        with pytest.raises(ValueError, match=listed):
            pipeline("translation", model=model)("old dog.", tgt_lang=choice)
    assert json.loads(command("evaluate", model, "--test", test, "--target-lang", "en", "--json").out)["chrf"] > 20


def test_tuning_one_direction_keeps_the_others(model, command, tmp_path):
    options = ["--train", model.parent / "dutch.csv", "--target-lang", "nl", "--max-steps", 2]
    command("train", "--from", model, *options, "--output", tmp_path / "tuned")
    tuned = Translator.from_pretrained(tmp_path / "tuned")
    assert [language_of(tuned.translate(SOURCES[0], target_lang=own)) for own in ("de", "nl")] == ["de", "nl"]


def test_a_table_without_names_serves_both_ways_and_holds_the_same_pairs_out(tmp_path, command):
    recipe = write_recipe(tmp_path / "recipe.toml", {**RECIPE, "max_steps": 1})
    (tmp_path / "plain.tsv").write_text("\n".join(map("\t".join, PAIRS[:40])), encoding="utf-8")
    options = ["--train", tmp_path / "plain.tsv", "--config", recipe, "--no-clean"]
    outcome = command("train", *options, "--direction", "en:de", "--direction", "de:en", "--output", tmp_path / "run")
    assert outcome.err.count("set aside for validation: 2") == 2 and "(de:en): 40 pairs read, 38 kept" in outcome.err
    assert outcome.out.rstrip().endswith("--target-lang de")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--direction en:de --direction en:nl --direction en:fr", "No --train corpus has the direction en:fr"),
        ("--direction en:de --direction en:fr", "dutch.csv:1: with several pairs of languages"),
        ("--direction en-de", "not 'en-de'"),
        ("--direction en:de --direction en:EN", "both 'en'"),
        ("--direction en:de --source-lang en", "give one or the other"),
        ("--direction en:de --direction en:nl --monolingual text", "--monolingual is for one direction"),
    ],
)
def test_bad_directions_are_refused_before_any_training(tmp_path, refusal, flags, message):
    assert message in refusal("train", *write_corpora(tmp_path), *flags.split(), "--output", tmp_path / "run")
    assert not (tmp_path / "run").exists()


@given(st.lists(st.integers(1, 10**7), min_size=1, max_size=6), st.floats(1, 100))
def test_temperature_sampling_keeps_the_epochs_length_and_sets_the_shares(sizes, temperature):
    drawn = [size * factor for size, factor in zip(sizes, balanced(sizes, temperature), strict=True)]
    assert sum(drawn) == pytest.approx(sum(sizes))
    assert [own / drawn[0] for own in drawn] == pytest.approx(
        [(size / sizes[0]) ** (1 / temperature) for size in sizes]
    )
