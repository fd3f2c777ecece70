"""Pre-trained vectors in, contextual vectors out."""

import gzip
import json
import tracemalloc

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from toy_runs import same_weights, train_arguments, weights
from toys import FRENCH_MODEL, WORDS
from transformers import AutoTokenizer, pipeline
from vanilla_training.corpus.batching import Sentences, TokenPairs
from vanilla_training.corpus.embeddings import starting_vectors
from vanilla_training.corpus.vector_files import VectorFile

from vanilla_transformer.errors import UserError

GLOVE = "the 0.5 -1 2e-1\ncafé 1 2 3\n1 4 5 6\n"
VECTORS = {"the": [0.5, -1, 0.2], "café": [1, 2, 3], "1": [4, 5, 6]}


def as_text(vectors):
    return "".join(f"{word} {' '.join(map(str, vector))}\n" for word, vector in vectors.items())


def written(path, text):
    path.write_bytes((gzip.compress if path.suffix == ".gz" else bytes)(text.encode()))
    return path


def read(path):
    return {word: vector.tolist() for word, vector in VectorFile(path).vectors(lambda _: True)}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("glove.txt", GLOVE),
        ("word2vec.txt", "3 3\n" + GLOVE),
        ("fasttext.vec.gz", "3 3\n" + GLOVE.replace("\n", " \n")),
        ("windows.TXT", "\ufeff3 3\r\n\r\n" + GLOVE.replace("\n", "\r\n") + "\r\n"),
        ("tabs.tsv", GLOVE.replace(" ", "\t")),
        ("aligned.txt", GLOVE.replace(" ", "   ").rstrip()),
        ("phrases.txt", GLOVE + ". . . 7 8 9\nthe end 7 8 9\n"),
    ],
)
def test_every_text_form_gives_the_same_vectors(tmp_path, name, text):
    assert read(written(tmp_path / name, text)) == VECTORS


@given(
    st.dictionaries(
        st.text(st.characters(codec="utf-8", exclude_characters=" \t\r\n\0\ufeff"), min_size=1, max_size=5),
        st.lists(st.floats(-100, 100), min_size=4, max_size=4),
        min_size=1,
    )
)
def test_any_word_comes_back_with_its_vector(tmp_path_factory, vectors):
    assert read(written(tmp_path_factory.getbasetemp() / "any.txt", as_text(vectors))) == vectors


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("v.txt", "", "holds no vectors"),
        ("v.txt", "3 3\n", "holds no vectors"),
        ("v.txt", "My vectors\n" + GLOVE, "v.txt:1: expected a word and its numbers"),
        ("v.txt", GLOVE.replace(" ", ","), "spaces between them"),
        ("v.txt", "the 0,5 1,5 2,5\n", "decimal points"),
        ("v.txt", "3 4\n" + GLOVE, "v.txt:2: found 3 numbers after the word, expected 4"),
        ("v.txt", GLOVE + "cut 1", "v.txt:4: found 1 numbers"),
        ("v.txt", GLOVE + "long 1 2 3 4", "v.txt:4: found 4 numbers"),
        ("v.txt", GLOVE + "odd 1 nan 3", "v.txt:4: expected 3 numbers"),
        ("v.txt", GLOVE + "odd 1 x 3", "v.txt:4: expected 3 numbers"),
        ("v.BIN.gz", GLOVE, "binary form"),
        ("glove.6B.zip", GLOVE, "unpack"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, name, text, message):
    with pytest.raises(UserError, match=message):
        read(written(tmp_path / name, text))


def test_the_file_is_streamed(tmp_path):
    path = written(tmp_path / "large.txt", "".join(f"w{index}{' 0.123456' * 100}\n" for index in range(10_000)))
    tracemalloc.start()
    found = dict(VectorFile(path).vectors(lambda word: word == "w9999"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert list(found) == ["w9999"] and peak < path.stat().st_size / 20


def test_words_go_to_tokens_that_begin_one_and_a_frozen_vector_to_only_one_token(tmp_path, french):
    tokenizer, ids = french.tokenizer, french.tokenizer.get_vocab()
    text = Sentences.of(tokenizer(["The cat saw the dog and the bird."])["input_ids"])
    first = written(tmp_path / "a.txt", "9 2\nthe 3 4\nil 5 0\nIl 0 5\nil 1 1\ning 4 3\nand 0 0\n")
    second = written(tmp_path / "b.txt", "the 1 1\ne\u0301te\u0301 0 -2\n")
    files = [VectorFile(first), VectorFile(second)]
    start = starting_vectors(files, tokenizer, TokenPairs(text, text), ["fr", "en"], freeze=True)
    found = {token: start.vectors[ids[token]].tolist() for token in (" the", " The", " il", " Il", " été")}
    assert_close(
        found, {" the": [0.6, 0.8], " The": [0.6, 0.8], " il": [1.0, 0.0], " Il": [0.0, 1.0], " été": [0.0, -1.0]}
    )
    assert ids["ing"] not in start.vectors and ids[" and"] not in start.vectors
    assert ids[" the"] in start.frozen and ids[" The"] not in start.frozen
    assert len({tuple(start.vectors[token]) for token in start.frozen}) == len(start.frozen)
    report = "\n".join(start.report)
    assert "promises 9 words" in report and f"make up {3 / text.lengths.sum():.1%}" in report


@pytest.fixture
def vectors(tmp_path):
    return written(
        tmp_path / "v.txt", as_text(dict(zip(WORDS, np.random.default_rng(0).normal(size=(14, 16)), strict=True)))
    )


def distance_from_file(folder, path):
    """How far the tokens of the file's words are from its vectors, once those are scaled."""
    vocab = AutoTokenizer.from_pretrained(folder).get_vocab()
    given = {vocab[f" {word}"]: vector for word, vector in read(path).items() if f" {word}" in vocab}
    expected = torch.tensor(list(given.values()))
    expected /= expected.square().sum(1).mean().sqrt()
    return len(given), (weights(folder)["encoder.embed_tokens.weight"][list(given)] - expected).abs().max()


@pytest.mark.parametrize("architecture", ["transformer", "rnn"])
def test_training_starts_from_the_vectors_and_can_freeze_them(tmp_path, vectors, command, architecture):
    def train(name, *flags):
        return command(
            *train_arguments(tmp_path, name, architecture=architecture, select_best=False),
            "--embeddings",
            vectors,
            *flags,
        )

    said = train("free", "--max-steps", 1).err
    count, distance = distance_from_file(tmp_path / "free", vectors)
    assert count > 5 and f"cover {count} of 340 tokens" in said and 1e-4 < distance < 0.01
    train("frozen", "--freeze-embeddings")
    assert distance_from_file(tmp_path / "frozen", vectors)[1] < 1e-6
    ends = [weights(tmp_path / name)["encoder.embed_tokens.weight"][2] for name in ("free", "frozen")]
    assert (ends[0] - ends[1]).abs().max() > 0.02 and "v.txt" in (tmp_path / "frozen" / "README.md").read_text()
    train("resumed", "--freeze-embeddings", "--max-steps", 11)
    train("resumed", "--freeze-embeddings")
    assert same_weights(tmp_path / "frozen", tmp_path / "resumed")


def test_mistakes_are_refused_before_training(tmp_path, vectors, refusal):
    train = train_arguments(tmp_path)
    said = refusal(*train, "--embeddings", written(tmp_path / "g.txt", GLOVE))
    assert "vectors of 3 dimensions" in said and "d_model is 16" in said
    assert "give them with --embeddings" in refusal(*train, "--freeze-embeddings")
    assert "None of the 1 words" in refusal(*train, "--embeddings", written(tmp_path / "o.txt", "ξ" + " 1" * 16))
    tune = ["train", "--train", tmp_path / "train.tsv", "--output", tmp_path / "t", "--from", FRENCH_MODEL]
    assert "for new models" in refusal(*tune, "--embeddings", vectors)


def test_a_run_from_before_these_settings_resumes_but_not_with_vectors(tmp_path, vectors, command, refusal):
    train, marker = train_arguments(tmp_path), tmp_path / "run" / "run.json"
    command(*train, "--max-steps", 2)
    stored = json.loads(marker.read_text())
    for name in ("the --embeddings", "freeze_embeddings", "architecture", "d_hidden", "cell", "kernel_size"):
        del stored["vanilla_transformer_run"][name]
    marker.write_text(json.dumps(stored))
    assert "the --embeddings has changed" in refusal(*train, "--embeddings", vectors)
    assert "Resuming" in command(*train, "--max-steps", 3).err


def test_feature_extraction_gives_the_encoders_vectors_and_they_depend_on_the_context(french):
    texts = ["Il ouvre la porte.", "Elle porte un chapeau rouge et des gants.", "Nous fermons la porte."]
    extract = pipeline("feature-extraction", model=FRENCH_MODEL, device="cpu")
    batch = french.tokenizer(texts, padding=True, return_tensors="pt")
    states = french.model.get_encoder()(**batch).last_hidden_state
    for found, row, real in zip(
        extract(texts, return_tensors=True), states, batch["attention_mask"].bool(), strict=True
    ):
        assert_close(found[0], row[real], atol=1e-4, rtol=0)
    assert_close(torch.cat(extract(texts, batch_size=3, return_tensors=True)), states, atol=1e-4, rtol=0)
    door, wears, other_door = states[batch["input_ids"] == french.tokenizer.convert_tokens_to_ids(" porte")]
    assert torch.cosine_similarity(door, other_door, 0) > torch.cosine_similarity(door, wears, 0) + 0.1
