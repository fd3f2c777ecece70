"""Back-translation, transfer, distillation, and the forms in which pairs are shown."""

import json
import random

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from toy_runs import events, same_weights, train_arguments, weights, write_recipe
from toys import FRENCH_MODEL, word_pairs, write_tsv
from transformers import AutoConfig, AutoTokenizer, GenerationConfig
from vanilla_training.corpus.augmentation import Augmenter
from vanilla_training.corpus.batching import Sentences, TokenPairs
from vanilla_training.corpus.tokenizer import full_stops, merge_parts, train_tokenizer
from vanilla_training.methods import synthetic
from vanilla_training.optim.updates import Updater
from vanilla_training.run.validation import Scores, Validator
from vanilla_training.settings.recipes import Recipe

from vanilla_transformer import Translator

PAIRS = word_pairs(120)
EMBEDDINGS = "encoder.embed_tokens.weight"


def with_monolingual(folder, name="run", **settings):
    validation = [f" {german.upper()} " for _, german in PAIRS[64:66]]
    (folder / "text.de").write_text("\r\n".join([*validation, "", *(german for _, german in PAIRS[71:])]), "utf-8-sig")
    return [
        *train_arguments(folder, name, **{"max_steps": 6, "save_every": 2, **settings}),
        "--monolingual",
        folder / "text.de",
    ]


def test_back_translations_are_marked_and_never_from_validation(tmp_path, command, monkeypatch):
    seen = []

    def watching(self, update, *rest, plain=Updater.update):
        seen.extend(
            (self.model.config.source_lang, row[0]) for _, own in update.micro_batches for row in own.input_ids.tolist()
        )
        return plain(self, update, *rest)

    monkeypatch.setattr(Updater, "update", watching)
    outcome = command(*with_monolingual(tmp_path, batch_tokens=3000))
    assert "51 sentences read, 49 kept\n  dropped, also in validation: 2" in outcome.err
    made = (tmp_path / "run/stages/back-translations-1.jsonl").read_text().splitlines()
    german = [target for _, target in PAIRS[71:]]
    english = Translator.from_pretrained(tmp_path / "run/stages/reverse").translate_quietly(german)
    assert list(map(json.loads, made)) == [{"de": de, "en": en} for de, en in zip(german, english, strict=True)]
    assert {(language, first == 1) for language, first in seen} == {("de", False), ("en", False), ("en", True)}


class Killed(BaseException):
    pass


def test_back_translation_resumes_in_every_stage(tmp_path, command, refusal, monkeypatch):
    monkeypatch.setattr(synthetic, "CHUNK", 20)
    command(*with_monolingual(tmp_path, "unbroken"))
    calls = []

    def dying(owner, name, at):
        plain = getattr(owner, name)

        def wrapper(*arguments):
            calls.append(name)
            if calls.count(name) in at:
                raise Killed
            return plain(*arguments)

        monkeypatch.setattr(owner, name, wrapper)

    dying(Updater, "update", (3, 10))
    dying(synthetic, "replace_text", (2,))
    for _ in range(3):
        with pytest.raises(Killed):
            command(*with_monolingual(tmp_path))
        assert "seed was 1" in refusal(*with_monolingual(tmp_path), "--seed", 2)
    command(*with_monolingual(tmp_path))
    assert same_weights(tmp_path / "run", tmp_path / "unbroken")
    assert (calls.count("update"), calls.count("replace_text")) == (12 + 2, 3 + 1)  # only the killed work is repeated
    assert "--monolingual text has changed" in refusal(*with_monolingual(tmp_path)[:-2])


def test_all_stages_share_one_budget(tmp_path, command, monkeypatch):
    clock = [0.0]

    def ticking(*arguments, plain=Updater.update):
        clock[0] += 10
        return plain(*arguments)

    monkeypatch.setattr("time.monotonic", lambda: clock.__setitem__(0, clock[0] + 1e-4) or clock[0])
    monkeypatch.setattr(Updater, "update", ticking)
    command(*with_monolingual(tmp_path, max_steps=1000, validate_every=1000, max_minutes=3))
    assert 160 < clock[0] < 181 and max(events(tmp_path / "run/stages/reverse", "loss")) == 6


@pytest.mark.parametrize(
    ("text", "message"), [("", "is empty"), ("\n \n", "is empty"), (PAIRS[64][1], "also in validation")]
)
def test_monolingual_text_without_a_usable_sentence_is_refused(tmp_path, refusal, text, message):
    arguments = with_monolingual(tmp_path)
    (tmp_path / "text.de").write_text(text, encoding="utf-8")
    assert f"{tmp_path / 'text.de'}: " in (found := refusal(*arguments)) and message in found
    assert not (tmp_path / "run").exists()


def from_french(folder, command, name, **settings):
    """With rates so low that the weights stay as they began."""
    still = {"peak_learning_rate": 1e-12, "muon_learning_rate": 0.0, "max_steps": 1, "batch_tokens": 50}
    corpus, recipe = write_tsv(folder / "train.tsv", PAIRS[:40]), write_recipe(folder / "r.toml", still | settings)
    return command(*name, "--train", corpus, "--config", recipe, "--output", folder / "run")


def test_transfer_keeps_shared_rows_and_builds_new_ones_from_pieces(tmp_path, command):
    outcome = from_french(tmp_path, command, ["train", "--from", FRENCH_MODEL, "--direction", "en:de"])
    assert "with a new vocabulary" in outcome.err
    old, new = (AutoTokenizer.from_pretrained(folder).get_vocab() for folder in (FRENCH_MODEL, tmp_path / "run"))
    parent, child = Translator.from_pretrained(FRENCH_MODEL).model.state_dict(), weights(tmp_path / "run")
    before, after = parent[EMBEDDINGS], child.pop(EMBEDDINGS)
    shared = sorted(old.keys() & new.keys())
    assert " and" in shared and " Hund" in new.keys() - old.keys() and len(after) == len(new)
    torch.testing.assert_close(after[[new[token] for token in shared]], before[[old[token] for token in shared]])
    assert {" Hu", "und"}.isdisjoint(old)
    torch.testing.assert_close(after[new[" Hund"]], before[[old[piece] for piece in (" H", "un", "d")]].mean(0))
    torch.testing.assert_close(child, {name: parent[name] for name in child})


def test_the_parents_vocabulary_can_be_kept(tmp_path, command):
    from_french(tmp_path, command, ["train", "--from", FRENCH_MODEL, "--direction", "en:de"], new_vocabulary=False)
    assert (
        AutoTokenizer.from_pretrained(tmp_path / "run").get_vocab()
        == AutoTokenizer.from_pretrained(FRENCH_MODEL).get_vocab()
    )


def test_a_student_learns_the_teachers_translations_from_its_weights(tmp_path, command, refusal):
    command(*train_arguments(tmp_path, "teacher", decoder_layers=3, max_steps=70, validate_every=70, save_every=70))
    teacher, student = tmp_path / "teacher", tmp_path / "student"
    recipe = write_recipe(
        tmp_path / "r.toml", {"peak_learning_rate": 1e-12, "muon_learning_rate": 0.0, "decoder_layers": 2}
    )
    arguments = [
        "distil",
        teacher,
        "--train",
        tmp_path / "train.tsv",
        "--valid",
        tmp_path / "valid.tsv",
        "--max-steps",
        1,
    ]
    outcome = command(*arguments, "--config", recipe, "--output", student)
    made = list(map(json.loads, (student / "stages/teacher-1-1.jsonl").read_text().splitlines()))
    assert [pair["de"] for pair in made] == Translator.from_pretrained(teacher).translate_quietly(
        source for source, _ in PAIRS[:64]
    )
    theirs = weights(teacher)
    for name, tensor in weights(student).items():
        torch.testing.assert_close(tensor, theirs[name.replace("decoder.layers.1.", "decoder.layers.2.")])
    for role, folder in (("Teacher", teacher), ("Student", student)):
        scores = json.loads(command("evaluate", folder, "--test", tmp_path / "valid.tsv", "--json").out)
        row = next(line for line in outcome.out.splitlines() if line.startswith(role)).split()
        assert row[2:4] == [f"{scores['bleu']:.2f}", f"{scores['chrf']:.2f}"] and float(row[4].replace(",", "")) > 0
    assert "Distilled from" in (student / "README.md").read_text()

    command(*arguments, "--preset", "tiny", "--output", tmp_path / "new")
    config = AutoConfig.from_pretrained(tmp_path / "new")
    assert (config.d_model, config.encoder_layers, config.decoder_layers) == (128, 4, 1)
    assert "it has en:de" in refusal(*arguments, "--direction", "de:en", "--output", tmp_path / "backwards")


TOKENIZER = train_tokenizer(PAIRS, 400, [">>de<<", ">>nl<<"])
TAGS = TOKENIZER.convert_tokens_to_ids([">>de<<", ">>nl<<"])


@given(st.integers(0, 999), st.sampled_from([0, 0.1, 0.9]), st.sampled_from([0, 0.99]), st.sampled_from([30, 999]))
def test_varied_pairs_spell_the_same_text_under_the_same_tag(seed, rate, joined, limit):
    chosen = [(f"{source[:-1]}!.", f"{target[:-1]}!.") for source, target in random.Random(seed).sample(PAIRS, 9)]
    tagged = [(TOKENIZER.decode(TAGS[number % 2]) + source, target) for number, (source, target) in enumerate(chosen)]
    pairs = TokenPairs(*(Sentences.of(TOKENIZER(list(side))["input_ids"]) for side in zip(*tagged, strict=True)))
    augmenter = Augmenter(
        Recipe().changed(subword_dropout=rate, joined_fraction=joined),
        merge_parts(TOKENIZER),
        TAGS,
        full_stops(TOKENIZER),
        limit,
    )
    varied, again = (augmenter(pairs, np.arange(9), np.random.default_rng(seed), 1.0) for _ in range(2))
    found, rows = [], np.arange(len(varied))
    assert torch.equal(varied.source.padded(rows, 0), again.source.padded(rows, 0))
    for source, target in zip(varied.source.take(rows), varied.target.take(rows), strict=True):
        assert source[0] in TAGS and max(len(source), len(target)) <= limit
        assert [list(side).index(2) for side in (source, target)] == [len(source) - 1, len(target) - 1]
        sources, targets = (TOKENIZER.decode(side[:-1]).split("!") for side in (source[1:], target))
        assert sources.pop() == targets.pop() == "."  # and none is left between the sentences
        tag = TOKENIZER.decode(source[0])
        found += [(f"{tag}{a.strip()}!.", f"{b.strip()}!.") for a, b in zip(sources, targets, strict=True)]
    assert sorted(found) == sorted(tagged)
    if limit == 999 and not joined:
        assert (varied.target.lengths.sum() > pairs.target.lengths.sum()) == bool(rate) or rate == 0.1
    if limit == 999 and joined and np.random.default_rng(seed).random() < joined:
        assert len(varied) < 9


def test_a_varied_run_resumes_to_the_same_weights(tmp_path, command):
    varied = {"subword_dropout": 0.3, "joined_fraction": 0.5, "max_steps": 10}
    command(*train_arguments(tmp_path, "plain", **{**varied, "subword_dropout": 0.0}))
    command(*train_arguments(tmp_path, "unbroken", **varied))
    for steps in (5, 10):
        command(*train_arguments(tmp_path, **varied), "--max-steps", steps)
    assert same_weights(tmp_path / "run", tmp_path / "unbroken") and not same_weights(
        tmp_path / "run", tmp_path / "plain"
    )


@pytest.mark.parametrize(
    ("peak", "given_penalty", "expected"), [(2.05, None, 2.0), (0.35, None, 0.4), (9, None, 2.4), (2.1, 1.0, 1.0)]
)
def test_the_length_penalty_climbs_to_the_best_unless_it_is_given(
    tmp_path, command, monkeypatch, peak, given_penalty, expected
):
    def scripted(self, model, options, *_, **__):
        penalty = options.length_penalty or 0
        return Scores(1.0, 0.0, 50 - 5 * abs(penalty - peak), [""] * len(self.pairs), length_ratio=penalty / 2.4)

    monkeypatch.setattr(Validator, "searched", scripted)
    settings = {"max_steps": 1} | ({"length_penalty": given_penalty} if given_penalty else {})
    valid = write_tsv(tmp_path / "more.tsv", word_pairs(100, seed=5))
    command(*train_arguments(tmp_path, **settings), "--valid", valid)
    assert GenerationConfig.from_pretrained(tmp_path / "run").length_penalty == expected


def test_a_reverse_model_that_gives_nothing_is_reported(tmp_path, command, monkeypatch):
    monkeypatch.setattr(Translator, "translate_quietly", lambda _, texts: ["" for _ in texts])
    assert "no translation is usable (dropped, an empty side: 49)" in command(*with_monolingual(tmp_path)).err


@pytest.mark.parametrize(("gain", "bleu", "expected"), [(1, 14, 32), (0.4, 14, None), (1, 16, None)])
def test_a_consensus_is_saved_only_if_it_wins_for_a_weak_model(tmp_path, command, monkeypatch, gain, bleu, expected):
    def scripted(self, model, options, *_, **__):
        return Scores(1.0, bleu, 20 + gain * bool(options.consensus_samples), [""] * len(self.pairs))

    monkeypatch.setattr(Validator, "searched", scripted)
    monkeypatch.setattr("vanilla_training.run.search_fit._REAL_TRAINING", 1)
    command(
        *train_arguments(tmp_path, max_steps=1), "--valid", write_tsv(tmp_path / "more.tsv", word_pairs(100, seed=5))
    )
    assert getattr(AutoConfig.from_pretrained(tmp_path / "run"), "consensus_samples", None) == expected


@pytest.mark.parametrize("is_foreign", [False, True])
def test_a_foreign_validation_set_marks_another_spelling_and_has_unknown_words_copied(
    tmp_path, command, monkeypatch, is_foreign
):
    rows, pairs = [], word_pairs(1100, seed=3)

    def watching(self, update, *rest, plain=Updater.update):
        rows.extend(
            row for _, own in update.micro_batches for row in zip(own.input_ids, own.labels.clamp(0), strict=True)
        )
        return plain(self, update, *rest)

    monkeypatch.setattr(Updater, "update", watching)
    respelt = [
        (source, target.replace("e", "ä").replace("n", "ñ") if is_foreign else target) for source, target in pairs[:200]
    ]
    write_tsv(tmp_path / "train.tsv", respelt + pairs[200:700])
    write_tsv(tmp_path / "valid.tsv", [("zebra " * is_foreign + source, target) for source, target in pairs[700:]])
    quick = {"validate_every": 20, "length_penalty": 0.0, "beam_size": 1, "fit_length_penalty": False}
    err = command(*train_arguments(tmp_path, lesson_fraction=None, joined_fraction=0, **quick)).err
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "run")
    marked = [tokenizer.decode(target) for source, target in rows if source[0] == tokenizer.bos_token_id]
    assert bool(marked) == ("unlike the validation set" in err) == is_foreign and all(
        {*"äñ"} & {*text} for text in marked
    )
    assert f'"borrowing_fraction": {0.4 * is_foreign}' in (tmp_path / "run/run.json").read_text()
