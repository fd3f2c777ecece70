import sys

import pytest
import torch
from toys import FRENCH_MODEL, batch_of, sentences, toy_model
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, MarianMTModel

from vanilla_transformer import Translator
from vanilla_transformer.bundled import SAMPLE_CORPUS
from vanilla_transformer.convert.ct2 import export_ctranslate2
from vanilla_transformer.convert.marian import to_marian
from vanilla_transformer.errors import UserError


@pytest.fixture(scope="module")
def greedy():
    texts = [line.split("\t")[0] for line in SAMPLE_CORPUS.read_text(encoding="utf-8").splitlines()[1:21]]
    return texts, Translator.from_pretrained(FRENCH_MODEL, device="cpu", beam_size=1, raw=True).translate(texts)


def test_marian_gives_the_same_logits():
    model = toy_model(dtype=torch.float32)
    batch = {**batch_of(sentences([3, 17, 9])), "decoder_input_ids": torch.tensor(sentences([8, 8, 8]))}
    torch.testing.assert_close(to_marian(model)(**batch).logits, model(**batch).logits)


def test_an_exported_marian_model_translates_the_same(tmp_path, command, greedy):
    command("export", FRENCH_MODEL, "--to", "marian", "--output", tmp_path)
    model, tokenizer = AutoModelForSeq2SeqLM.from_pretrained(tmp_path), AutoTokenizer.from_pretrained(tmp_path)
    assert type(model) is MarianMTModel
    output = model.generate(**tokenizer(greedy[0], padding=True, return_tensors="pt"), num_beams=1)
    assert tokenizer.batch_decode(output, skip_special_tokens=True) == greedy[1]


def test_an_exported_ctranslate2_model_translates_the_same_and_int8_scores_alike(tmp_path, command, greedy):
    ctranslate2 = pytest.importorskip("ctranslate2")
    for name, options in (("fp32", []), ("int8", ["--quantization", "int8"])):
        command("export", FRENCH_MODEL, "--to", "ctranslate2", "--output", tmp_path / name, *options)
    exact, small = (ctranslate2.Translator(str(tmp_path / name)) for name in ("fp32", "int8"))
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "fp32" / "tokenizer")
    sources = [tokenizer.tokenize(text, add_special_tokens=True) for text in greedy[0]]
    targets = [result.hypotheses[0] for result in exact.translate_batch(sources, beam_size=1)]
    assert [tokenizer.convert_tokens_to_string(tokens).strip() for tokens in targets] == greedy[1]
    expected, found = (
        torch.tensor([value for result in model.score_batch(sources, targets) for value in result.log_probs])
        for model in (exact, small)
    )
    assert "int8" in small.compute_type and 0 < (found - expected).abs().mean() < 0.15


@pytest.mark.parametrize(
    "settings", [{"position_encoding": "learned"}, {"position_encoding": "none"}, {"normalize_before": True}]
)
def test_ctranslate2_takes_other_positions_pre_norm_and_unequal_depths(tmp_path, french, settings):
    ctranslate2 = pytest.importorskip("ctranslate2")
    tokenizer = french.tokenizer
    model = toy_model(dtype=torch.float32, vocab_size=len(tokenizer), layer_norm_eps=0.01, **settings)
    export_ctranslate2(model, tokenizer, tmp_path)
    source, target = sentences([9, 7])
    tokens = [[tokenizer.convert_ids_to_tokens(ids)] for ids in (source, target[:-1])]
    (result,) = ctranslate2.Translator(str(tmp_path)).score_batch(*tokens)
    assert -sum(result.log_probs) / 7 == pytest.approx(model(**batch_of([source], [target])).loss.item(), abs=1e-4)


@pytest.mark.parametrize(
    "setting",
    [{"d_k": 4}, {"d_v": 4}, {"scale_attention": False}, {"position_encoding": "learned"}, {"normalize_before": True}],
)
def test_a_setting_that_the_target_lacks_is_refused_by_name(tmp_path, french, setting):
    (name,) = setting
    with pytest.raises(UserError, match=f"Marian cannot express {name}"):
        to_marian(toy_model(**setting))
    if name not in ("position_encoding", "normalize_before"):
        with pytest.raises(UserError, match=f"CTranslate2 cannot express {name}"):
            export_ctranslate2(toy_model(**setting), french.tokenizer, tmp_path)


def test_quantising_leaves_the_model_as_it_was(tmp_path, french):
    pytest.importorskip("ctranslate2")
    model, same = (toy_model(dtype=torch.float32, vocab_size=len(french.tokenizer)) for _ in range(2))
    export_ctranslate2(model, french.tokenizer, tmp_path, int8=True)
    torch.testing.assert_close(model.state_dict(), same.state_dict(), atol=0, rtol=0)


def test_a_missing_runtime_names_its_extra(tmp_path, refusal, monkeypatch):
    monkeypatch.setitem(sys.modules, "ctranslate2.specs", None)
    assert "[ctranslate2]" in refusal("export", FRENCH_MODEL, "--to", "ctranslate2", "--output", tmp_path)
