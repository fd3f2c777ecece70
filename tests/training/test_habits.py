"""What users of transformers and Accelerate expect of a trainer."""

import shutil

import pytest
from accelerate.tracking import GeneralTracker
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from toy_runs import RECIPE, events, same_weights, train_arguments
from toys import WORDS, word_pairs
from transformers import AutoModel, AutoTokenizer, EarlyStoppingCallback, PreTrainedTokenizerFast, TrainerCallback
from vanilla_training import train

from vanilla_transformer import Translator

PAIRS = word_pairs(70)


def trained(folder, **options):
    return train(PAIRS[:64], folder, valid=PAIRS[64:], source_lang="en", target_lang="de", **RECIPE | options)


def test_a_count_of_epochs_pre_norm_and_the_activation(tmp_path, command):
    outcome = command(
        *train_arguments(tmp_path, max_steps=None, activation="gelu", normalize_before=True), "--max-epochs", 2
    )
    epochs = list(events(tmp_path / "run", "epoch").values())
    assert "--max-epochs 2" in outcome.out and epochs.count(1) == epochs.count(2) == len(epochs) / 2
    config = AutoModel.from_pretrained(tmp_path / "run").config
    assert config.activation == "gelu" and config.normalize_before


def word_tokenizer(ends=True):
    vocabulary = ["<unk>", "</s>", ".", *WORDS, *WORDS.values(), "<pad>"]
    tokenizer = Tokenizer(models.WordLevel({word: index for index, word in enumerate(vocabulary)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    if ends:
        tokenizer.post_processor = processors.TemplateProcessing(single="$A </s>", special_tokens=[("</s>", 1)])
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, unk_token="<unk>", eos_token="</s>", pad_token="<pad>")


def test_one_s_own_tokenizer_is_used_and_saved_or_refused_with_the_reason(tmp_path, command, refusal):
    for name, ends in (("words", True), ("endless", False)):
        word_tokenizer(ends).save_pretrained(tmp_path / name)
    arguments = train_arguments(tmp_path, max_steps=250, validate_every=250, save_every=250, dropout=0, d_model=32)
    assert "end each text with its eos_token" in refusal(*arguments, "--tokenizer", tmp_path / "endless")
    command(*arguments, "--tokenizer", tmp_path / "words")
    model, tokenizer = (auto.from_pretrained(tmp_path / "run") for auto in (AutoModel, AutoTokenizer))
    assert tokenizer.get_vocab() == word_tokenizer().get_vocab() and model.config.eos_token_id == 1
    plain = tokenizer.decode(model.generate(**tokenizer(PAIRS[0][0], return_tensors="pt"))[0], skip_special_tokens=True)
    assert Translator.from_pretrained(tmp_path / "run").translate_quietly([PAIRS[0][0]]) == [plain]
    assert len(set(plain.split()) & set(PAIRS[0][1][:-1].split())) > 1
    assert "the --tokenizer has changed" in refusal(*arguments)


def test_callbacks_hear_of_each_event_and_can_stop_the_run(tmp_path):
    class Listener(TrainerCallback):
        heard = []

        def on_log(self, args, state, control, logs, model, **_):
            self.heard.append((state.global_step, logs["loss"]))

        def on_step_end(self, args, state, control, **_):
            control.should_training_stop = state.global_step == 6

    trained(tmp_path / "a", callbacks=[Listener])
    assert dict(Listener.heard) == events(tmp_path / "a", "loss") and events(tmp_path / "a", "model").keys() == {6}
    trained(tmp_path / "b", callbacks=[EarlyStoppingCallback(2, early_stopping_threshold=100)])
    assert events(tmp_path / "b", "model").keys() == {12}


def test_a_tracker_gets_the_settings_and_the_figures(tmp_path, refusal):
    class Tracker(GeneralTracker):
        name, requires_logging_directory, tracker, seen = "own", False, None, {}

        def store_init_configuration(self, values):
            self.seen["settings"] = values

        def log(self, values, step):
            self.seen.setdefault(step, {}).update(values)

    trained(tmp_path / "a", max_steps=4, report_to=[Tracker(), "TensorBoard"])
    assert Tracker.seen["settings"]["d_model"] == 16 and {"loss", "valid_bleu"} <= Tracker.seen[4].keys()
    assert "choose from" in refusal(*train_arguments(tmp_path), "--report-to", "wanb")


@pytest.mark.parametrize("name", ["FSDP", "DeepSpeed"])
def test_a_config_that_splits_the_model_is_refused_at_once(tmp_path, refusal, monkeypatch, name):
    monkeypatch.setenv(f"ACCELERATE_USE_{name.upper()}", "true")
    assert f"asks for {name}" in refusal(*train_arguments(tmp_path)) and not (tmp_path / "run").exists()


def test_mixed_precision_no_means_float32(tmp_path, command, monkeypatch):
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", "no")
    monkeypatch.setattr("vanilla_training.optim.updates.has_bf16", lambda _: True)
    assert "in float32" in command(*train_arguments(tmp_path, precision=None, max_steps=1)).err


def test_when_patience_runs_out_the_rate_falls_before_the_run_ends(tmp_path, command, monkeypatch):
    monkeypatch.setattr("vanilla_training.run.validation.Scores.standing", lambda *_: (-1.0, -100.0))
    settings = {"max_steps": 10_000, "patience": 1, "validate_every": 50, "save_every": 110}
    assert "(patience)" in command(*train_arguments(tmp_path, **settings)).out
    rates = list(events(tmp_path / "run", "learning_rate").values())
    assert rates[99:] == pytest.approx([0.01, *(0.01 * left / 20 for left in range(20, 0, -1))])
    shutil.copytree(tmp_path / "run", tmp_path / "stopped")
    shutil.rmtree(tmp_path / "stopped/checkpoints/step-120")
    assert "step-110" in command(*train_arguments(tmp_path, "stopped", **settings)).err
    assert same_weights(tmp_path / "run/checkpoints/step-120", tmp_path / "stopped/checkpoints/step-120")
