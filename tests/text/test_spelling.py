"""The normaliser in tokenizer.json: sources are read however they are typed, and targets keep their spelling."""

import shutil
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from toy_runs import train_arguments
from toys import FRENCH_MODEL, write_tsv
from transformers import AutoTokenizer
from vanilla_training.corpus.tokenizer import PairEncoder, train_tokenizer

from vanilla_transformer import Translator, bundled_model_path
from vanilla_transformer.io.vocabulary import Alphabet
from vanilla_transformer.spelling.guess import guessed_rules
from vanilla_transformer.spelling.stored import store_rules, stored_rules
from vanilla_transformer.text.spelling import Spelling
from vanilla_transformer.text.tracked_text import TrackedText

ENGLISH = """He said "it's the café" - for 10 000 days... Why ?"""
TARGETS = {
    "straight": """He said "it's the café" - for 10 000 days... Why ?""",
    "curly": "He said “it’s the ‘old’ café” — for 10,000 days… Why?",
    "French": "Il a dit «\xa0c’est le café\xa0» – pour 10\u202f000 jours… Pourquoi\xa0?",
    "German": "Er sagte „das ist’s“ – für 10 000 Tage … Warum?",
    "Danish": "Han sagde »det er caféen« – i 10.000 dage. Hvorfor?",
    "Chinese": "他说：“是咖啡馆。”他说“你好”的时候——为什么……",
    "Persian": "او گفت «می\u200cروم» چرا؟",
    "Arabic with vowels": "كَتَبَ الوَلَدُ",
    "Bengali": "বা\u09dcি যা\u09df",
    "decomposed": unicodedata.normalize("NFD", "Tôi là người Việt."),
    "Ukrainian": "Він зʼїв пʼять яблук.",
}
TYPED_OTHERWISE = [
    "He said “it’s the café” – for 10\xa0000 days… Why\u202f?",
    "He said « itʼs the café » — for 10\u2009000 days... Why\xa0?",
    "He said „it´s the cafe\u0301“ ― for 10 000 days… Why ?",
    """\ufeff He  sa\xadid\t"it's the\u3000ca\u200dfé" - for\u200b 10 000 days... Why ?\r\n""",
]


def tokenizer_for(*pairs):
    return train_tokenizer([*pairs] * 2, 400)


def normal(tokenizer, text):
    return tokenizer.decode(tokenizer(text)["input_ids"], skip_special_tokens=True)


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_every_spelling_of_a_source_is_one_and_a_target_keeps_its_own(target):
    tokenizer = tokenizer_for((ENGLISH, target))
    assert [normal(tokenizer, text) for text in TYPED_OTHERWISE] == [normal(tokenizer, ENGLISH)] * len(TYPED_OTHERWISE)
    assert tokenizer.decode(tokenizer(text_target=target)["input_ids"], skip_special_tokens=True) == target


def test_training_leaves_targets_of_mixed_spelling_as_they_are():
    pairs = [("It's", "C’est\xa0!"), ("It's", "C’est\xa0!"), ("It’s", "C'est\u202f!")]
    tokenizer = tokenizer_for(*pairs)
    sources, targets = PairEncoder(tokenizer).encode(pairs)
    assert sources[0] == sources[2]
    assert tokenizer.batch_decode(targets, skip_special_tokens=True) == [target for _, target in pairs]


@pytest.mark.parametrize(
    ("corpus", "typed", "expected"),
    [
        ("می\u200cروم", "می\u200cروم\u200f g\u200co", "می\u200cروم go"),
        ("می\u200cروم", "PDF\u200cها \u200cها", "PDF\u200cها ها"),
        ("میروم", "می\u200cروم", "میروم"),
        ("يبيع الحصان", "يبيـع الحصان\u064e", "يبيع الحصان"),
        ("يَبيع الحصان", "الحصان\u064e الحصان\u064f", "الحصان\u064e الحصان"),
        ("किताब", "कुत्ता", "कुत्ता"),  # these vowels are letters
        ("বা\u09dcি", unicodedata.normalize("NFC", "বা\u09dcি"), "বা\u09dcি"),
        ("oʻzbek maʼno", "oʻzbek ma'no", "oʻzbek maʼno"),
        ("1990–2000", "1990–2000 −5 a‑b", "1990–2000 -5 a-b"),
        ("a", "10⁶ m² ½ 5′", "10⁶ m² ½ 5′"),
    ],
)
def test_what_the_language_needs_stays(corpus, typed, expected):
    assert normal(tokenizer_for((corpus, "one")), typed) == expected


@pytest.mark.parametrize(
    ("corpus", "typed", "expected"),
    [
        ("Quoi\xa0? Oui\xa0Oui", "Quoi ? Oui\xa0Oui", "Quoi\xa0? Oui Oui"),
        ("l’eau d’ici", "l'eau", "l’eau"),
        ("می\u200cروم", "می\u200cروم g\u200co", "می\u200cروم go"),
        ("বা\u09dcি", unicodedata.normalize("NFC", "বা\u09dcি"), "বা\u09dcি"),
        (TARGETS["decomposed"], "Tôi là", unicodedata.normalize("NFD", "Tôi là")),
    ],
)
def test_a_tokenizer_without_rules_gets_them_from_its_vocabulary(corpus, typed, expected):
    store_rules(tokenizer := tokenizer_for(("one", corpus)), [])
    assert Spelling(tokenizer, Alphabet(tokenizer, "", ""), "fr").normalised(TrackedText.of(typed)).text == expected


PIECES = st.sampled_from([*"ae1 \xa0\n\u200b\u200c\u0301\u0323\u064e'’\"«»“–….?(", "é", "\u09dc", "ب", "🎂", "한"])


@pytest.fixture(scope="module", params=["French", "decomposed"])
def spelling(request):
    tokenizer = tokenizer_for((ENGLISH, TARGETS[request.param]))
    return tokenizer, Spelling(tokenizer, Alphabet(tokenizer), "en")


@given(st.lists(PIECES).map("".join))
def test_the_package_follows_each_character_through_the_tokenizers_own_rules(spelling, text):
    tokenizer, own = spelling
    found, origins = own.normalised(TrackedText.of(text))
    assert found == normal(tokenizer, text) and len(origins) == len(found) and list(origins) == sorted(origins)
    assert all(text[origin] == "1" for character, origin in zip(found, origins, strict=True) if character == "1")


def test_the_bundled_tokenizer_has_the_rules_that_its_vocabulary_gives():
    tokenizer, config = (
        AutoTokenizer.from_pretrained(bundled_model_path()),
        Translator.from_pretrained(bundled_model_path()).config,
    )
    stored = stored_rules(tokenizer)
    store_rules(tokenizer, [])
    guessed = guessed_rules(tokenizer, Alphabet(tokenizer, config.byte_characters, config.rare_characters), "fr")
    assert stored and list(map(repr, stored)) == list(map(repr, guessed))


@pytest.mark.parametrize("model", [bundled_model_path(), FRENCH_MODEL])
@pytest.mark.parametrize(("kind", "folder"), [("marian", "."), ("ctranslate2", "tokenizer")])
def test_every_export_carries_the_rules(model, kind, folder, command, tmp_path):
    command("export", model, "--to", kind, "--output", tmp_path)
    assert normal(AutoTokenizer.from_pretrained(tmp_path / folder), "L’homme\xa0n’a pas") == "L'homme n'a pas"


def test_fine_tuning_keeps_the_rules_and_the_marks_that_its_corpus_needs(command, tmp_path):
    command(*train_arguments(tmp_path, "parent", max_steps=1))
    typed = "it’s می\u200cروم"
    assert normal(AutoTokenizer.from_pretrained(tmp_path / "parent"), typed) == "it's میروم"
    persian = write_tsv(tmp_path / "fa.tsv", [(f"می\u200cروم {n}", f"ich geh’ {n}") for n in range(9)])
    for parent, child, corpus in (("parent", "child", persian), ("child", "grandchild", tmp_path / "train.tsv")):
        command("train", "--from", tmp_path / parent, "--train", corpus, "--max-steps", 1, "--output", tmp_path / child)
        assert normal(AutoTokenizer.from_pretrained(tmp_path / child), typed) == "it's می\u200cروم"
        shutil.rmtree(tmp_path / parent)
