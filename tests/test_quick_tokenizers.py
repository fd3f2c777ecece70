"""The tokenizers that start without transformers give what its own give."""

import functools
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st
from toys import FRENCH_MODEL
from transformers import AutoTokenizer

from vanilla_transformer.hub.quick_tokenizers import quick_tokenizer

_PARTS = [
    " ",
    "  ",
    "\t",
    "red",
    "dog",
    "Hund",
    "été",
    "'",
    " .",
    "▁",
    "</s>",
    "<unk>",
    "<pad>",
    "<0x41>",
    ">>deu<<",
    "<<",
]
_text = st.lists(st.sampled_from(_PARTS) | st.text(max_size=3), max_size=8).map("".join)
texts_to_tokenize = st.lists(_text, min_size=1, max_size=3)


@functools.cache
def _both(folder):
    return quick_tokenizer(Path(folder)), AutoTokenizer.from_pretrained(folder)


def assert_same_tokenizers(folder, texts):
    quick, full = _both(folder)
    for name in ("eos_token_id", "unk_token_id", "model_max_length"):
        assert getattr(quick, name) == getattr(full, name)
    assert len(quick) == len(full) and sorted(quick.all_special_ids) == sorted(full.all_special_ids)
    for side in ("text", "text_target"):
        rows = full(**{side: texts})["input_ids"]
        assert quick(**{side: texts})["input_ids"] == rows
    for row in rows:
        assert quick.convert_ids_to_tokens(row) == full.convert_ids_to_tokens(row)
        assert quick.decode(row, skip_special_tokens=True) == full.decode(row, skip_special_tokens=True)


@given(texts_to_tokenize)
def test_the_quick_tokenizer_is_our_own(texts):
    assert_same_tokenizers(FRENCH_MODEL, texts)
