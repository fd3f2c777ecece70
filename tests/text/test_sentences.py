import pytest
from hypothesis import given
from hypothesis import strategies as st

from vanilla_transformer.model.sentences import split_long
from vanilla_transformer.text.sentences import split_sentences


def test_abbreviations_and_numbers_do_not_end_a_sentence():
    pieces = split_sentences("The prof. paid 4.50 euros, i.e. too much. Then she left.", "en")
    assert [piece.strip() for piece in pieces] == ["The prof. paid 4.50 euros, i.e. too much.", "Then she left."]


@given(st.text("Ab .!?»\n\t。é\u202f😀", max_size=60) | st.text(), st.integers(1, 20))
def test_splitting_loses_nothing(text, limit):
    assert "".join(split_sentences(text, "fr")) == text
    pieces = split_long(text, lambda piece: len(piece) <= limit)
    assert "".join(pieces) == text and max(map(len, pieces)) <= limit


@pytest.mark.parametrize(
    ("language", "sentences"),
    [
        ("km", ["គ្រូទិញសៀវភៅ។", "គាត់មានឆ្កែ ឆ្មា ។ល។ នៅផ្ទះ។"]),
        ("bo", ["ང་བོད་པ་ཡིན། ", "ཁོང་དགེ་རྒན་རེད།"]),
        ("my", ["သူသည်၊ ကျောင်းသို့ သွားသည်။ ", "မိုးရွာသည်။"]),
        ("zh", ["他说：“你好。再见。”", "她走了。"]),
        ("hi", ["वह आया। ", "वह गया।"]),
    ],
)
def test_each_script_s_own_stop_ends_a_sentence(language, sentences):
    assert split_sentences("".join(sentences), language) == sentences
