"""Saving, loading, the pipeline and Trainer. CI runs these on the oldest and the newest transformers."""

import json
import subprocess
import sys

import pytest
import torch
from datasets import Dataset
from torch.testing import assert_close
from toys import batch_of, sentences, toy_model
from transformers import (
    AutoModel,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    DataCollatorForSeq2Seq,
    Seq2SeqTrainer,
    Seq2SeqTrainingArguments,
    pipeline,
)
from transformers.pipelines.pt_utils import KeyDataset
from vanilla_training.metrics import score

from vanilla_transformer import bundled_model_path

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
        AutoModel.from_pretrained(bundled_model_path()),
        AutoTokenizer.from_pretrained(bundled_model_path()),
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
    return pipeline("translation", model=bundled_model_path())


def test_the_pipeline_takes_strings_lists_and_datasets(translate, bundled):
    expected = [{"translation_text": text} for text in bundled.translate(FRENCH)]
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


def test_a_saved_model_translates_where_the_package_is_absent(tmp_path, translate):
    translate.save_pretrained(tmp_path / "model")
    script = f"""
import json, sys
sys.modules["vanilla_transformer"] = sys.modules["vanilla_training"] = None
from transformers import AutoModel, pipeline
assert AutoModel.from_pretrained("model", trust_remote_code=True).generation_config.num_beams == 4
print(json.dumps(pipeline("translation", model="model", trust_remote_code=True)({FRENCH!r})))
"""
    assert json.loads(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)) == translate(FRENCH)


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_seq2seqtrainer_trains_and_reports_bleu(tmp_path, smoothing):
    model = AutoModelForSeq2SeqLM.from_pretrained(bundled_model_path())
    tokenizer = AutoTokenizer.from_pretrained(bundled_model_path())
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
