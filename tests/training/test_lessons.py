import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from toy_runs import train_arguments
from toys import WORDS, word_pairs
from transformers import AutoTokenizer
from vanilla_training.corpus import lessons
from vanilla_training.corpus.lexicon import lexicon
from vanilla_training.optim.updates import Updater

from vanilla_transformer.io.pairs import Pair
from vanilla_transformer.text.numbers.comparing import compare

PAIRS = [Pair(*pair) for pair in word_pairs(300)]


def test_the_lexicon_finds_the_words_that_translate_each_other():
    assert lexicon([pair for pair in PAIRS if pair.source.count(" ") < 5]) == WORDS


@pytest.mark.parametrize("direction", [("en", "de"), ("fr", "xx")])
def test_each_lesson_is_a_true_pair_and_all_kinds_occur(monkeypatch, direction):
    monkeypatch.setattr(lessons, "_COMMONEST", 2)
    made = list(
        lessons.Lessons([pair for pair in PAIRS if pair.source.count(" ") < 5], direction, seed=0).draw(600, 0.3)
    )
    for source, target in made:
        words = [re.findall(r"[^\W\d]+", re.sub("[A-Z]{2,}", "", text).lower()) for text in (source, target)]
        assert [WORDS.get(word, word).lower() for word in words[0]] == words[1]
        assert not any(compare(source, direction[0], target, direction[1]))
    for sign in (r"[a-z] [A-Z][a-z]+ [a-z]", r"\d{4}", r"^[A-Z ]+\.$", r"[{%]\w", r"^\w+$", r" [a-z]+$"):
        assert any(re.search(sign, source) for source, _ in made), sign


@given(st.lists(st.tuples(st.text(max_size=9), st.text(max_size=9)), max_size=5), st.sampled_from(["en", "ja", "bzd"]))
def test_any_corpus_gives_the_same_lessons_for_the_same_seed(rows, language):
    first, second = (
        list(lessons.Lessons([Pair(*row) for row in rows], ("fr", language), 3).draw(30, 0.3)) for _ in range(2)
    )
    assert first == second and all(map(all, first))


@pytest.mark.parametrize("fraction", [None, 0])
def test_training_shows_lessons_and_joined_pairs_unless_one_setting_is_off(tmp_path, command, monkeypatch, fraction):
    rows = []

    def watching(self, update, *rest, plain=Updater.update):
        rows.extend(row for _, own in update.micro_batches for row in own.input_ids.tolist())
        return plain(self, update, *rest)

    monkeypatch.setattr(Updater, "update", watching)
    command(*train_arguments(tmp_path, validate_every=20, lesson_fraction=fraction, subword_dropout=None))
    shown = set(AutoTokenizer.from_pretrained(tmp_path / "run").batch_decode(rows, skip_special_tokens=True))
    made = shown - {source for source, _ in PAIRS[:64]}
    assert (any(text.count(" ") > 10 for text in made), any(re.search(r"[A-Z\d]", text) for text in made)) == (
        fraction is None,
    ) * 2
    assert "on 64 pairs" in (tmp_path / "run/README.md").read_text()
