import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from processes import Python
from toys import word_pairs, write_tsv
from transformers import AutoTokenizer
from vanilla_training.corpus.tokenizer import PairEncoder

OPTIONS = ["--source-lang", "en", "--target-lang", "de", "--vocab-size", "400"]


@pytest.fixture(scope="module")
def saved(tmp_path_factory, command):
    folder = tmp_path_factory.mktemp("tokenizer")
    # More equally rare characters than the alphabet has room for, and text that looks like special tokens.
    pairs = [(f"{en} {chr(0x4E00 + n)}", f"{de} </s> <0x41>") for n, (en, de) in enumerate(word_pairs(200))]
    command("tokenizer", "--train", write_tsv(folder / "c.tsv", pairs), *OPTIONS, "--output", folder / "out")
    return folder / "out"


@pytest.fixture(scope="module")
def tokenizer(saved):
    return AutoTokenizer.from_pretrained(saved)


@given(text=st.text())
@example(text="Größe: 3,5 m² (ungefähr), oder?")
@example(text="  two  spaces\t▁ <s> </s> <pad> <0x41> 🎂 e\u0301 \u202f! \r\n")
def test_any_target_comes_back_as_it_went_in_and_any_source_is_encoded_as_transformers_does(tokenizer, text):
    (source,), (ids,) = PairEncoder(tokenizer).encode([(text, text)])
    assert tokenizer.decode(ids, skip_special_tokens=True) == text
    assert ids[-1] == tokenizer.eos_token_id and not set(ids[:-1]) & set(tokenizer.all_special_ids)
    assert source == tokenizer(text)["input_ids"]


def test_common_words_of_both_languages_become_tokens(tokenizer):
    assert len(tokenizer) == 400
    assert len(tokenizer.tokenize("dog Hund")) < len("dog Hund") - 2


def test_another_process_trains_the_identical_files(saved, tmp_path):
    arguments = ["tokenizer", "--train", saved.parent / "c.tsv", *OPTIONS, "--output", tmp_path]
    Python("-m", "vanilla_transformer", *arguments).finished()
    assert {p.name: p.read_bytes() for p in tmp_path.iterdir()} == {p.name: p.read_bytes() for p in saved.iterdir()}


def test_a_used_folder_and_a_tiny_vocabulary_are_refused(saved, refusal, tmp_path):
    arguments = ["tokenizer", "--train", saved.parent / "c.tsv", *OPTIONS]
    assert "already exists" in refusal(*arguments, "--output", saved)
    assert "at least 300" in refusal(
        *arguments[:3], "--source-lang", "en", "--target-lang", "de", "--vocab-size", 100, "--output", tmp_path
    )
