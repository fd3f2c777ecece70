"""A toy model knows a few pairs by heart. The text handling must leave what it gets right as it is."""

import unicodedata

import pytest
from vanilla_training import train

from vanilla_transformer import Translator

KHMER = {"គ្រូទិញសៀវភៅតម្លៃ345ឌីណា។": "The teacher buys the book for 345 dinars.", "ឆ្កែដេក។": "The dog sleeps."}
ALPHABET = {"".join(map(chr, range(0x1780, 0x1798))): "The alphabet."}  # the first 24 Khmer letters
OTHERS = {
    "老师以3万第纳尔买书。": "The teacher pays 30.000 dinars.",
    "আমি বা\u09dcি যাই।": "I go home.",
    "يبيع الطبيب الحصان.": "The doctor sells the horse.",
    "قال «نعم» لـ Tom.": 'He said "yes" to Tom.',
    "عنده ٤٥ كتابا.": "He has 45 books.",
    "The engineer wants the book.": "Mühendis kitabı istiyor.",
}


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    folder, pairs = tmp_path_factory.mktemp("toy"), list((KHMER | OTHERS | ALPHABET).items())
    shape = {"d_model": 32, "d_ff": 64, "num_heads": 2, "encoder_layers": 1, "decoder_layers": 1, "vocab_size": 600}
    no_variety = dict.fromkeys(["dropout", "subword_dropout", "lesson_fraction", "joined_fraction"], 0)
    run = {"max_steps": 150, "validate_every": 150, "warmup_steps": 10, "fit_length_penalty": False, "no_clean": True}
    train(pairs * 2, folder, valid=pairs, source_lang="km", target_lang="tr", **shape, **no_variety, **run)
    return folder


def test_what_is_right_raw_is_right_by_default(toy):
    for raw in (True, False):
        translator = Translator.from_pretrained(toy, raw=raw)
        assert translator.translate_quietly(list(KHMER | OTHERS)) == list((KHMER | OTHERS).values())


def test_two_sentences_other_spellings_and_capitals(toy):
    translate = Translator.from_pretrained(toy).translate
    assert translate("".join(KHMER)) == " ".join(KHMER.values())
    assert translate(unicodedata.normalize("NFC", "আমি বা\u09dcি যাই।")) == "I go home."
    assert translate("يبيع الطبيب الحصان\u064e.") == "The doctor sells the horse."
    assert translate("THE ENGINEER WANTS THE BOOK.") == "MÜHENDİS KİTABI İSTİYOR."


def test_a_new_letter_of_a_script_that_the_model_knows_is_left_to_it(toy):
    assert Translator.from_pretrained(toy).translate_quietly(["ឆ្កែដេកហ។"])[0].isascii()


def test_a_term_is_found_in_a_script_without_spaces(toy):
    assert "hound" in Translator.from_pretrained(toy, glossary={"ឆ្កែ": "hound"}).translate("ឆ្កែដេក។").lower()
