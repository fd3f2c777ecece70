import json
import shlex

import pytest
import torch
from toy_runs import events, same_weights, saved_steps, train_arguments, weights
from toys import FRENCH_MODEL, word_pairs, write_tsv
from transformers import AutoModel, AutoModelForSeq2SeqLM, AutoTokenizer, pipeline
from vanilla_training.run.validation import Scores, Validator

from vanilla_transformer import VanillaTransformerModel, bundled_model_path
from vanilla_transformer.bundled import SAMPLE_CORPUS


@pytest.fixture(scope="module")
def learnt(tmp_path_factory, command):
    folder = tmp_path_factory.mktemp("learnt")
    pairs = word_pairs(2030)
    write_tsv(folder / "train.tsv", pairs[:2000])
    write_tsv(folder / "valid.tsv", pairs[2000:])
    settings = {"d_model": 48, "d_ff": 64, "num_heads": 4, "dropout": 0.0, "batch_tokens": 300, "warmup_steps": 100}
    often = {"max_steps": 600, "peak_learning_rate": 0.004, "validate_every": 300, "save_every": 20, "log_every": 50}
    return folder / "run", command(*train_arguments(folder, **settings, **often), curves=True).out


def test_a_run_learns_to_translate_and_shows_its_results(learnt, command):
    run, report = learnt
    scores = json.loads(command("evaluate", run, "--test", run.parent / "valid.tsv", "--json").out)
    assert scores["bleu"] > 60
    assert events(run, "valid_sentences") == {300: 30, 600: 30}
    assert (run / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert any((run / "tensorboard").glob("events.*"))
    *_, source, _, _, subcommand, folder = shlex.split(report.splitlines()[-1])
    assert command(subcommand, folder, stdin=source.encode()).out.strip()


def test_a_trained_or_bundled_model_never_gives_an_empty_translation(learnt):
    for folder in (learnt[0], bundled_model_path()):
        model = AutoModel.from_pretrained(folder)
        model.lm_head.register_forward_hook(lambda *call: call[2].index_fill(-1, torch.tensor([2]), 50))
        assert model.generate(torch.tensor([[270, 2]]))[0, 1] != 2


def test_tensorboard_gets_the_same_values(learnt):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    logged = EventAccumulator(str(learnt[0] / "tensorboard")).Reload().Scalars("valid_loss")
    assert {event.step: event.value for event in logged} == pytest.approx(events(learnt[0], "valid_loss"))


def test_the_auto_classes_the_pipeline_and_the_command_agree(learnt, command):
    run, texts = str(learnt[0]), [source for source, _ in word_pairs(5, seed=9)]
    expected = command("translate", run, stdin="\n".join(texts).encode()).out.splitlines()
    tokenizer = AutoTokenizer.from_pretrained(run)
    for auto_class in (AutoModel, AutoModelForSeq2SeqLM):
        model = auto_class.from_pretrained(run)
        assert type(model) is VanillaTransformerModel
        output = model.generate(**tokenizer(texts, padding=True, return_tensors="pt"))
        assert tokenizer.batch_decode(output, skip_special_tokens=True) == expected
    assert [result["translation_text"] for result in pipeline("translation", model=run)(texts)] == expected


def test_fine_tuning_starts_from_the_model_and_keeps_its_tokenizer_and_languages(learnt, command, refusal, tmp_path):
    run = learnt[0]
    arguments = ["train", "--from", run, "--train", write_tsv(tmp_path / "new.tsv", word_pairs(60, seed=5))]
    command(*arguments, "--output", tmp_path / "tuned", "--max-steps", 3)
    assert events(tmp_path / "tuned", "valid_loss")[3] < 1.5
    assert not same_weights(run, tmp_path / "tuned/checkpoints/step-3")
    assert (
        AutoTokenizer.from_pretrained(tmp_path / "tuned").get_vocab() == AutoTokenizer.from_pretrained(run).get_vocab()
    )
    (tmp_path / "wider.toml").write_text("d_model = 64")
    assert "d_model is 48" in refusal(*arguments, "--output", tmp_path / "wider", "--config", tmp_path / "wider.toml")
    assert "Cannot resume" in refusal(*arguments, "--output", run)


def test_letters_that_fine_tuning_taught_reach_the_model_and_validation_agrees_with_evaluate(tmp_path, command):
    verbs, nouns = (
        {"ɗauki": "took", "ɓoye": "hid", "ƙera": "made"},
        {"ƙofa": "door", "ʼɗaki": "room", "ɗo\u0300": "box"},
    )
    pairs = [(f"Ya {verb} {noun}.", f"He {verbs[verb]} the {nouns[noun]}.") for verb in verbs for noun in nouns]
    corpus, run = tmp_path / "c.tsv", tmp_path / "run"
    corpus.write_text("".join(f"{source}\t{target}\n" for source, target in pairs), encoding="utf-8")
    (tmp_path / "r.toml").write_text("peak_learning_rate = 0.002\nmax_steps = 60\ndropout = 0\nnew_vocabulary = false")
    options = ["--train", corpus, "--valid", corpus, "--no-clean", "--config", tmp_path / "r.toml", "--output", run]
    command("train", "--from", FRENCH_MODEL, "--source-lang", "ha", *options)
    for flags in ([], ["--raw"]):
        scores = json.loads(command("evaluate", run, "--test", corpus, "--beam-size", 1, "--json", *flags).out)
        assert scores["bleu"] == events(run, "model_bleu")[60] > 90
    assert "Łukasz" in command("translate", run, stdin="Ya ɗauki Łukasz.".encode()).out
    command(
        "train",
        "--from",
        run,
        "--train",
        SAMPLE_CORPUS,
        "--columns",
        "1,2",
        "--max-steps",
        1,
        "--output",
        tmp_path / "again",
    )
    assert set("ɗɓƙ") <= set(AutoModel.from_pretrained(tmp_path / "again").config.byte_characters)


def test_a_letter_that_training_hardly_showed_still_passes_through(tmp_path, command):
    corpus = write_tsv(tmp_path / "c.tsv", [*word_pairs(120), ("Łukasz → ƙƙƙ", "Łukasz → ƙƙƙ")])
    options = [
        "--train",
        corpus,
        "--valid",
        corpus,
        "--no-clean",
        "--columns",
        "en,de",
        "--max-steps",
        1,
        "--output",
        tmp_path / "run",
    ]
    command("train", "--from", FRENCH_MODEL, *options)
    assert set("Ł→ƙ") & set(AutoModel.from_pretrained(tmp_path / "run").config.byte_characters) == {"ƙ"}


def test_a_time_limit_still_ends_with_a_finished_model(tmp_path, command):
    arguments = [*train_arguments(tmp_path, max_steps=10**6), "--max-minutes", "0.01"]
    assert "--max-minutes 0.01" in command(*arguments).out
    steps = saved_steps(tmp_path / "run")
    assert AutoModel.from_pretrained(tmp_path / "run").config.target_lang == "de"
    command(*arguments)
    assert saved_steps(tmp_path / "run") == steps


def script_validation(monkeypatch, bleus):
    scores = iter(bleus)
    monkeypatch.setattr(
        Validator, "validate", lambda self, _: Scores(1.0, 0.0, next(scores, 0.0), [""] * len(self.pairs))
    )


def test_the_best_and_the_last_checkpoints_are_kept_and_the_last_are_averaged(tmp_path, command, monkeypatch):
    script_validation(monkeypatch, [9.0, 1.0, 2.0, 3.0, 4.0, 5.0])
    command(*train_arguments(tmp_path, max_steps=12, save_every=2, validate_every=2, select_best=False), "--keep", 2)
    run = tmp_path / "run"
    assert saved_steps(run) == ["step-10", "step-12", "step-2"]
    first, second = (AutoModel.from_pretrained(run / "checkpoints" / f"step-{step}").state_dict() for step in (10, 12))
    mean = {name: (first[name] + second[name]) / 2 for name in first}
    torch.testing.assert_close(AutoModel.from_pretrained(run).state_dict(), mean)


def test_patience_stops_the_run_and_the_best_weights_are_chosen(tmp_path, command, monkeypatch):
    script_validation(monkeypatch, [1.0, 9.0, 2.0, 3.0, 4.0])
    assert "patience" in command(*train_arguments(tmp_path, validate_every=3, patience=2)).out
    assert max(events(tmp_path / "run", "loss")) == 15  # 12, and a fifth more for the rate to fall
    assert same_weights(tmp_path / "run", tmp_path / "run" / "checkpoints" / "step-6")


def test_accumulation_changes_neither_the_weights_nor_the_schedule(tmp_path, command):
    for name, tokens in (("whole", 1000), ("parts", 30)):
        command(*train_arguments(tmp_path, name, dropout=0.0, adam_epsilon=1e-4, micro_batch_tokens=tokens))
        rates = events(tmp_path / name, "learning_rate")
        assert max(rates, key=rates.get) == 10
    torch.testing.assert_close(weights(tmp_path / "whole"), weights(tmp_path / "parts"), atol=2e-4, rtol=0)


@pytest.mark.parametrize(
    "settings",
    [{"precision": "bf16"}, {"precision": "fp16"}, {"gradient_checkpointing": True, "clip_norm": 1.0},
     {"position_encoding": "learned", "d_k": 4, "d_v": 6, "beam_size": 1}],
)  # fmt: skip
def test_other_settings_learn_too(tmp_path, command, settings):
    command(*train_arguments(tmp_path, validate_every=20, **settings))
    losses = events(tmp_path / "run", "loss")
    assert losses[20] < 0.75 * losses[1]


def test_without_valid_a_seeded_set_is_split_off(tmp_path, command):
    outcomes = [
        command(*train_arguments(tmp_path, name, valid=False, max_steps=1, seed=seed))
        for name, seed in (("a", 1), ("b", 1), ("c", 2))
    ]
    assert "64 pairs read, 61 kept" in outcomes[0].err
    first, same, other = ([line for line in outcome.out.splitlines() if "reference" in line] for outcome in outcomes)
    assert first == same != other


def test_corpora_are_mixed_by_weight(tmp_path, command, refusal):
    second = write_tsv(tmp_path / "second.tsv", word_pairs(64, seed=3))
    arguments = [*train_arguments(tmp_path, validate_every=20), "--train", second, "--weight", "1"]
    assert "one --weight" in refusal(*arguments)
    assert "second.tsv: 64 pairs read" in command(*arguments, "--weight", "3").err
    assert events(tmp_path / "run", "epoch")[20] == 1  # with equal weights it would be the second


def test_a_second_run_reads_the_cache_until_the_content_changes(tmp_path, command, monkeypatch):
    from vanilla_training.corpus import mixture, prepare

    write_tsv(tmp_path / "train.tsv", word_pairs(64, seed=77))
    calls = []
    for module, name in ((mixture, "train_tokenizer"), (prepare, "write_tokens")):
        function = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *given, f=function: calls.append(f.__name__) or f(*given))
    for name in ("first", "second"):
        command(*train_arguments(tmp_path, name, valid=False, max_steps=1))
    command(*train_arguments(tmp_path, "second", valid=False, max_steps=2))
    assert calls == ["train_tokenizer", "write_tokens"]
    write_tsv(tmp_path / "train.tsv", word_pairs(64, seed=78))
    command(*train_arguments(tmp_path, "third", valid=False, max_steps=1))
    assert len(calls) == 4


def test_over_long_pairs_are_counted_in_tokens(tmp_path, command):
    write_tsv(tmp_path / "train.tsv", [*word_pairs(64), ("1234567890" * 3, "1234567890" * 3)])
    assert "dropped, over-long: 1" in command(*train_arguments(tmp_path, valid=False, max_steps=1, max_length=30)).err


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        (b"a\n" * 12, b"b\n" * 11, "c.en has 12 lines but {folder}/c.de has 11"),
        (b"", b"", "is empty"),
        (b"a\nb\n", b"ok\nGr\xf6\xdfe\n", "c.de:2: the text is not UTF-8"),
        (b"a\n", None, "c.de: no such file"),
        (b"a\n\n", b"\nb\n", "no pair is left"),
    ],
)
def test_a_bad_corpus_gets_one_message_and_leaves_nothing_behind(tmp_path, refusal, source, target, message):
    (tmp_path / "c.en").write_bytes(source)
    if target is not None:
        (tmp_path / "c.de").write_bytes(target)
    languages = ["--source-lang", "en", "--target-lang", "de"]
    said = refusal("train", "--train", tmp_path / "c", *languages, "--output", tmp_path / "run")
    assert message.format(folder=tmp_path) in said
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("name", ["notes.txt", "config.json", "run.json"])
def test_a_folder_that_holds_something_else_is_left_alone(tmp_path, refusal, name):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / name).write_text("{}")
    assert f"already holds {name}" in refusal(*train_arguments(tmp_path))
    assert [(path.name, path.read_text()) for path in (tmp_path / "run").iterdir()] == [(name, "{}")]


def test_training_records_the_characters_that_it_hardly_showed(tmp_path, command):
    pairs = [(f"{source} é", f"{target} ß") for source, target in word_pairs(4200)] + [("Malmö + red", "Malmö + rot")]
    write_tsv(tmp_path / "train.tsv", pairs)
    write_tsv(tmp_path / "valid.tsv", pairs[:2])
    command(*train_arguments(tmp_path, max_steps=1))
    config = json.loads((tmp_path / "run" / "config.json").read_bytes())
    assert config["rare_characters"] == "+ßöü" and config["known_frames"] == ["no stop"]
    assert len(config["alignment_heads"]) > 1
    assert "Malmö" in command("translate", tmp_path / "run", stdin="red Malmö é".encode()).out
