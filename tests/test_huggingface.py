"""Saving, loading, the pipeline and Trainer. CI runs these on the oldest and the newest transformers."""

import json
import re
import runpy
from pathlib import Path

import pytest
import torch
from datasets import Dataset
from processes import ACCELERATE_LAUNCH, Python, torchrun
from torch.testing import assert_close
from toys import FRENCH_MODEL, batch_of, gradients, sentences, toy_model
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    DataCollatorForSeq2Seq,
    LogitsProcessorList,
    Seq2SeqTrainer,
    Seq2SeqTrainingArguments,
    SuppressTokensLogitsProcessor,
    T5Config,
    T5ForConditionalGeneration,
    TextStreamer,
    pipeline,
)
from transformers.pipelines import PIPELINE_REGISTRY
from transformers.pipelines.pt_utils import KeyDataset
from vanilla_training.evaluation.metrics import score

from vanilla_transformer.bundled import SAMPLE_CORPUS

BATCH = batch_of(sentences([3, 17, 9]), sentences([11, 2, 20], seed=1))
FRENCH = ["Je suis étudiant.", "Nous avons marché jusqu'au vieux port avec nos amis.", "Merci."]


def is_tied(model):
    return model.lm_head.weight is model.encoder.embed_tokens.weight is model.decoder.embed_tokens.weight


@pytest.mark.parametrize(
    "settings", [{}, {"position_encoding": "learned", "d_k": 4, "d_v": 6, "scale_attention": False}]
)
def test_saving_and_loading_keeps_the_logits_and_the_tie(tmp_path, settings):
    model = toy_model(dtype=torch.float32, **settings)
    model.save_pretrained(tmp_path)
    loaded, report = AutoModel.from_pretrained(tmp_path, output_loading_info=True)
    assert not any(report.values()) and is_tied(loaded)
    assert torch.equal(loaded(**BATCH).logits, model(**BATCH).logits)
    saved = json.loads((tmp_path / "config.json").read_text())
    assert saved["format_version"] == 1 and "custom_pipelines" not in saved
    (tmp_path / "config.json").write_text(json.dumps({**saved, "format_version": 99}))
    with pytest.raises(ValueError, match="upgrade"):
        AutoModel.from_pretrained(tmp_path)


def test_added_tokens_leave_the_old_ones_alone_and_can_be_fine_tuned(tmp_path, command):
    model, tokenizer = (
        AutoModel.from_pretrained(FRENCH_MODEL),
        AutoTokenizer.from_pretrained(FRENCH_MODEL),
    )
    batch = tokenizer(FRENCH, text_target=FRENCH, padding=True, return_tensors="pt")
    before, size = model(**batch).logits, len(tokenizer)
    assert tokenizer.add_tokens(["<one>", "<two>", "<three>"]) == 3
    model.resize_token_embeddings(len(tokenizer))
    model.save_pretrained(tmp_path / "larger")
    tokenizer.save_pretrained(tmp_path / "larger")
    loaded = AutoModel.from_pretrained(tmp_path / "larger")
    assert is_tied(model) and is_tied(loaded)
    assert torch.equal(tokenizer(FRENCH, padding=True, return_tensors="pt")["input_ids"], batch["input_ids"])
    assert_close(loaded(**batch).logits[:, :, :size], before, atol=1e-4, rtol=0)
    (tmp_path / "c.tsv").write_text("Oui <one>.\tYes <one>.\nNon <two>.\tNo <two>.\nMerci <one>.\tThanks <one>.\n")
    command(
        "train",
        "--from",
        tmp_path / "larger",
        "--train",
        tmp_path / "c.tsv",
        "--output",
        tmp_path / "run",
        "--max-steps",
        2,
    )
    tuned = AutoModel.from_pretrained(tmp_path / "run" / "checkpoints" / "step-2")
    assert is_tied(tuned) and not torch.equal(tuned.lm_head.weight[size], loaded.lm_head.weight[size])


@pytest.fixture(scope="module")
def translate():
    return pipeline("translation", model=FRENCH_MODEL)


def test_the_pipeline_takes_strings_lists_and_datasets(translate, french):
    expected = [{"translation_text": text} for text in french.translate(FRENCH)]
    dataset = Dataset.from_dict({"fr": FRENCH})
    assert translate(FRENCH[0]) == expected[:1]
    assert translate(FRENCH) == translate(FRENCH, batch_size=2) == translate(dataset["fr"], batch_size=8) == expected
    assert list(translate(KeyDataset(dataset, "fr"), batch_size=2)) == [[result] for result in expected]
    assert translate([]) == [] and translate("") == [{"translation_text": ""}]


def test_the_pipeline_passes_settings_on_and_never_cuts_silently(translate):
    assert [len(results) for results in translate(FRENCH, num_return_sequences=3, batch_size=2)] == [3, 3, 3]
    with pytest.warns(UserWarning, match="length limit"):
        assert len(translate(FRENCH[1], max_new_tokens=2)[0]["translation_text"].split()) <= 2
    with pytest.raises(ValueError, match="source_lang is 'fr'"):
        translate("Hallo", src_lang="de")


def test_a_saved_model_translates_and_fine_tunes_where_the_package_is_absent(tmp_path, translate, monkeypatch):
    """With the calls of Hugging Face's translation scripts."""
    translate.save_pretrained(tmp_path / "model")
    script = f"""
import json, sys, torch
sys.modules["vanilla_transformer"] = sys.modules["vanilla_training"] = None
from transformers import AutoConfig, AutoModelForSeq2SeqLM, AutoTokenizer, DataCollatorForSeq2Seq, pipeline
config = AutoConfig.from_pretrained("model", trust_remote_code=True)
tokenizer = AutoTokenizer.from_pretrained("model", use_fast=True, trust_remote_code=True)
model = AutoModelForSeq2SeqLM.from_pretrained("model", from_tf=False, config=config, trust_remote_code=True)
rows = [tokenizer(text, text_target="Yes.", max_length=1024, truncation=True) for text in {FRENCH!r}]
batch = DataCollatorForSeq2Seq(tokenizer, model=model, pad_to_multiple_of=8)(rows)
model.train()(**batch).loss.backward()
assert all(parameter.grad.any() for parameter in model.parameters())
model.eval()
output = model.generate(batch["input_ids"], attention_mask=batch["attention_mask"], max_length=128, num_beams=None)
print(json.dumps([dict(translation_text=text) for text in tokenizer.batch_decode(output, skip_special_tokens=True)]))
model.save_pretrained("again")
tokenizer.save_pretrained("again")
print(json.dumps(pipeline("translation", model="again", trust_remote_code=True)({FRENCH!r})))
"""
    monkeypatch.chdir(tmp_path)
    printed = Python("-c", script).finished()[0].splitlines()
    assert list(map(json.loads, printed)) == [translate(FRENCH)] * 2


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_seq2seqtrainer_trains_and_reports_bleu(tmp_path, smoothing):
    model = AutoModelForSeq2SeqLM.from_pretrained(FRENCH_MODEL)
    tokenizer = AutoTokenizer.from_pretrained(FRENCH_MODEL)
    rows = [tokenizer(f"Il est {'très ' * n}grand.", text_target=f"He stands {'so ' * n}high.") for n in range(10)]

    def metrics(prediction):
        texts = [
            tokenizer.batch_decode(ids.clip(min=0), skip_special_tokens=True)
            for ids in (prediction.predictions, prediction.label_ids)
        ]
        return {"bleu": score(*texts, "en")["bleu"]}

    options = {
        "max_steps": 20,
        "learning_rate": 1e-3,
        "gradient_accumulation_steps": 2,
        "per_device_train_batch_size": 5,
    }
    arguments = Seq2SeqTrainingArguments(
        tmp_path, **options, label_smoothing_factor=smoothing, predict_with_generate=True, report_to=[], use_cpu=True
    )
    trainer = Seq2SeqTrainer(
        model, arguments, DataCollatorForSeq2Seq(tokenizer, model), rows, rows, tokenizer, compute_metrics=metrics
    )
    before = trainer.evaluate()
    trainer.train()
    after = trainer.evaluate()
    assert after["eval_bleu"] > before["eval_bleu"] and after["eval_loss"] < before["eval_loss"]


def test_trainer_finds_the_labels_and_so_reports_a_loss_without_generating(tmp_path):
    arguments = Seq2SeqTrainingArguments(tmp_path, report_to=[], use_cpu=True)
    model, rows = toy_model(dtype=torch.float32), [{"input_ids": [5, 6, 2], "labels": [7, 8, 2]}]
    expected = model(**batch_of([[5, 6, 2]], [[7, 8, 2]])).loss.item()
    assert Seq2SeqTrainer(model, arguments, eval_dataset=rows).evaluate()["eval_loss"] == pytest.approx(expected)


def test_the_fast_search_honours_lora_adapters():
    from peft import LoraConfig, get_peft_model

    source = {**batch_of(sentences([3, 17, 9])), "num_beams": 3, "max_new_tokens": 10}
    config = LoraConfig(
        task_type="SEQ_2_SEQ_LM", target_modules=["qkv_proj", "kv_proj", "fc1"], init_lora_weights=False
    )
    plain = toy_model().generate(**source)
    adapted = get_peft_model(toy_model(), config).eval()
    found = adapted.generate(**source)
    assert not torch.equal(found, plain)
    assert torch.equal(found, adapted.merge_and_unload().generate(**source))


def test_a_dtype_and_a_device_map_work():
    path = FRENCH_MODEL
    config = AutoConfig.from_pretrained(path, trust_remote_code=True)
    model = AutoModelForSeq2SeqLM.from_pretrained(path, from_tf=False, config=config, trust_remote_code=True)
    half = AutoModel.from_pretrained(path, dtype=torch.bfloat16, device_map="auto")
    assert half.dtype == torch.bfloat16 and is_tied(half) and is_tied(AutoModelForSeq2SeqLM.from_config(config))
    batch = AutoTokenizer.from_pretrained(path)(FRENCH[:1], return_tensors="pt")
    assert half.generate(**batch.to(half.device)).tolist() == model.generate(**batch.to("cpu")).tolist()


def test_torch_compile_gives_the_same_loss_and_gradients():
    model = toy_model(dtype=torch.float32, encoder_layers=1, decoder_layers=1).train()
    torch._dynamo.reset()
    found, expected = torch.compile(model, backend="aot_eager")(**BATCH).loss, model(**BATCH).loss
    assert_close(found, expected)
    assert_close(gradients(found, model), gradients(expected, model))


def test_streamers_and_logits_processors_work(french, capsys):
    model, tokenizer = french.model, french.tokenizer
    batch = {**tokenizer(FRENCH[:1], return_tensors="pt"), "num_beams": 1}
    output = model.generate(**batch, streamer=TextStreamer(tokenizer, skip_special_tokens=True))
    assert capsys.readouterr().out.strip() == tokenizer.decode(output[0], skip_special_tokens=True)
    processors = LogitsProcessorList([SuppressTokensLogitsProcessor(output[0, 1:2].tolist())])
    assert output[0, 1] not in model.generate(**batch, logits_processor=processors)


def test_a_task_that_names_the_languages_is_checked_against_the_model(translate):
    assert pipeline("translation_fra_to_en-GB", model=FRENCH_MODEL)(FRENCH) == translate(FRENCH)
    with pytest.raises(ValueError, match="target_lang is 'en'"):
        pipeline("translation_fr_to_de", model=FRENCH_MODEL)


def test_the_pipeline_gives_other_models_their_prefix_and_settings(french):
    tasks = {"translation_en_to_de": {"prefix": "to German: ", "max_length": 5, "min_length": 5}}
    shape = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2, "decoder_start_token_id": 0}
    config = T5Config(vocab_size=len(french.tokenizer), eos_token_id=2, task_specific_params=tasks, **shape)
    model, sources = T5ForConditionalGeneration(config), []
    model.encoder.embed_tokens.register_forward_pre_hook(lambda _, ids: sources.append(ids[0][0]))
    with pytest.warns(UserWarning, match="length limit"):
        pipeline("translation_en_to_de", model=model, tokenizer=french.tokenizer, device="cpu")("Hello")
    assert french.tokenizer.decode(sources[0], skip_special_tokens=True) == "to German: Hello"
    with pytest.raises(ValueError, match="translation_en_to_de"):
        pipeline("translation", model=model, tokenizer=french.tokenizer, device="cpu")("Hello")


def test_a_translation_task_that_transformers_has_is_left_in_place(monkeypatch):
    theirs = {"impl": object, "pt": ()}
    monkeypatch.setitem(PIPELINE_REGISTRY.supported_tasks, "translation", theirs)
    runpy.run_module("vanilla_transformer.pipeline")
    assert PIPELINE_REGISTRY.supported_tasks["translation"] is theirs


@pytest.mark.parametrize("processes", [1, 2])
def test_the_accelerate_script_fine_tunes(tmp_path, command, processes):
    lines = command("corpus", SAMPLE_CORPUS, "--source-lang", "fr", "--target-lang", "en", "--jsonl").out.splitlines()
    for name, rows in (("train", lines[10:42]), ("valid", lines[30:37])):  # it need only learn what it has seen
        (tmp_path / name).write_text("\n".join(rows))
    files = [text for name in ("train", "valid", "output") for text in (f"--{name}", tmp_path / name)]
    script = Path(__file__).parents[1] / "docs" / "finetune.py"
    arguments = [script, *files, "--model", FRENCH_MODEL, "--batch-size", 4, "--learning-rate", 1e-3]
    out, _ = (torchrun(*arguments) if processes == 2 else Python("-m", *ACCELERATE_LAUNCH, *arguments)).finished()
    scores = [float(score) for score in re.findall(rf"BLEU (\S+) \(7 sentences, {processes} processes", out)]
    assert len(scores) == 4 and scores[-1] > scores[0] + 10
    assert is_tied(AutoModel.from_pretrained(tmp_path / "output"))
