"""Noise is found from the corpus alone, in languages that are made up here."""

import itertools
import json
import random
import unicodedata
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from toy_runs import RECIPE, same_weights, write_recipe
from toys import write_tsv
from vanilla_training.corpus.noise.verdicts import reasons_to_drop

from vanilla_transformer.corpora.sources import open_corpus
from vanilla_transformer.io.pairs import Report, Selection

LANGUAGES = ["--source-lang", "en", "--target-lang", "de"]
GOOD, COPY, FOREIGN, CUT, MISALIGNED = (
    None,
    "a copy of its source",
    "a side in another language",
    "a side is cut off",
    "misaligned",
)


def corpus(count, seed=0):
    """The same sentences in three languages, whose words follow Zipf's law."""
    generator = random.Random(seed)
    words = [
        ["".join(generator.choices(letters, k=5)) for _ in range(300)]
        for letters in ("kamituro", "besonlau", "zewygich")
    ]
    weights = [1 / rank for rank in range(1, 301)]
    rows = [generator.choices(range(300), weights, k=generator.randint(8, 16)) for _ in range(count)]
    return [[" ".join(own[word] for word in row) + "." for own in words] for row in rows]


def spoilt(count=1500):
    rows, pairs, kinds = corpus(count), [], []
    for number, (source, target, foreign) in enumerate(rows):
        kind = MISALIGNED if 500 <= number < 560 else [COPY, FOREIGN, CUT, MISALIGNED, *[GOOD] * 9][number % 13]
        targets = {GOOD: target, COPY: source.upper(), FOREIGN: foreign, CUT: target[: len(target) // 2].strip()}
        pairs.append((source, targets.get(kind, rows[number - 1][1])))
        kinds.append(kind)
    return pairs, kinds


def judged(pairs, languages=("aaa", "bbb"), report=None):
    selection = Selection(*languages)
    reasons = reasons_to_drop(open_corpus(pairs, selection), selection, report or Report())
    return [reason for _, reason in zip(pairs, reasons, strict=False)]


def test_each_kind_of_noise_is_found_and_the_good_pairs_stay():
    pairs, kinds = spoilt()
    reasons = judged(pairs)
    right = Counter(kind for kind, reason in zip(kinds, reasons, strict=True) if kind == reason)
    for kind, count in Counter(kinds).items():
        assert right[kind] >= (0.98 if kind is GOOD else 0.85) * count, kind
    assert reasons[503:557] == [MISALIGNED] * 54


def test_a_clean_a_small_and_a_copying_corpus_lose_nothing_and_a_shifted_one_gets_a_note():
    rows, report = corpus(800), Report()
    shifted = [(row[0], other[1]) for row, other in itertools.pairwise(rows)]
    for pairs in ([row[:2] for row in rows], spoilt(250)[0], [(row[0], row[0]) for row in rows]):
        assert not any(judged(pairs))
    assert not any(judged(shifted, report=report)) and "is one side shifted?" in report.notes[0]


@pytest.mark.filterwarnings("error")
@settings(max_examples=6)
@given(
    st.lists(st.tuples(st.text(max_size=5), st.text(max_size=5)), min_size=1, max_size=5),
    st.sampled_from(["", "a ", "語"]),
)
def test_any_corpus_can_be_judged(rows, word):
    pairs = [(f"{word}{n}{source}", f"{target}{word * (n % 3)}{n}") for n in range(310) for source, target in rows]
    assert set(judged([*pairs, ("", "a"), ("", "")])) <= {GOOD, COPY, FOREIGN, CUT, MISALIGNED}


def test_the_misaligned_units_of_a_real_file_are_found(public_data, command, tmp_path):
    path, misaligned = tmp_path / "rejected.jsonl", {*range(462, 736), *range(1086, 1096), *range(1107, 1122)}
    tmx = public_data / "formats/tico19.en-fr.tmx"
    command("corpus", tmx, "--source-lang", "en", "--target-lang", "fr", "--rejected", path)
    found = {own["number"] for own in map(json.loads, path.read_bytes().splitlines()) if own["reason"] == MISALIGNED}
    assert len(found & misaligned) > 0.9 * len(misaligned) and len(found - misaligned) < 10


@pytest.mark.parametrize("name", ["multi30k/valid", "en-ja/valid", "americasnlp/es-bzd/train"])
def test_swapped_files_are_refused(public_data, command, refusal, tmp_path, name):
    first, second = sorted(public_data.glob(f"{name}.*"))
    for path, other in ((first, second), (second, first)):
        (tmp_path / f"a{path.suffix}").write_bytes(other.read_bytes())
    languages = ["--source-lang", first.suffix[1:], "--target-lang", second.suffix[1:]]
    assert "Swap the files" in refusal("corpus", tmp_path / "a", *languages)
    assert command("corpus", tmp_path / "a", *languages, "--no-clean") and command(
        "corpus", public_data / name, *languages
    )


def test_a_default_run_leaves_noise_out_says_so_resumes_exactly_and_knows_its_sources(command, tmp_path):
    pairs, kinds = spoilt(700)
    path, recipe = (
        write_tsv(tmp_path / "a.tsv", pairs),
        write_recipe(tmp_path / "r.toml", RECIPE | {"validate_every": 9}),
    )
    arguments = ["train", "--train", path, *LANGUAGES, "--config", recipe, "--output"]
    said = command(*arguments, tmp_path / "run", "--max-steps", 2).err
    records = list(map(json.loads, (tmp_path / "run/rejected.jsonl").read_bytes().splitlines()))
    for reason, count in Counter(own["reason"] for own in records).items():
        assert f"dropped, {reason}: {count}" in said
    assert all(tuple(own["translation"].values()) == pairs[own["number"] - 1] for own in records)
    assert {own["corpus"] for own in records} == {str(path)} and len(records) > 0.9 * (700 - kinds.count(GOOD))
    for name in ("run", "unbroken"):
        command(*arguments, tmp_path / name, "--max-steps", 4)
    assert same_weights(tmp_path / "run", tmp_path / "unbroken")
    command(*arguments, tmp_path / "all", "--max-steps", 1, "--no-clean")
    assert (tmp_path / "all/rejected.jsonl").read_bytes() == b""

    good = [(source.upper()[:-1], target) for (source, target), kind in zip(pairs, kinds, strict=True) if kind is GOOD]
    test = write_tsv(tmp_path / "test.tsv", [*good[:2], *(row[:2] for row in corpus(3, seed=1))])
    assert "was trained on 2 of these 5 sources" in command("evaluate", tmp_path / "all", "--test", test).err


def test_a_validation_pair_is_found_however_it_is_typed(command, tmp_path):
    typed = ["Le café  est chaud.", "le café est chaud", unicodedata.normalize("NFD", "Le café est chaud."), "Le thé."]
    train = write_tsv(tmp_path / "a.tsv", [(text, "The coffee is hot.") for text in typed])
    valid = write_tsv(tmp_path / "b.tsv", [("Le café est chaud.", "The coffee is hot")])
    assert "dropped, also in validation: 3" in command("corpus", train, *LANGUAGES, "--valid", valid).out


def test_a_quotation_that_goes_on_in_the_next_row_joins_no_rows(command, tmp_path):
    (tmp_path / "a.tsv").write_text('Il dit\t"He says\nnon\tno"\n')
    lines = command("corpus", tmp_path / "a.tsv", *LANGUAGES, "--jsonl").out.splitlines()
    assert [json.loads(line)["translation"]["de"] for line in lines] == ['"He says', 'no"']
