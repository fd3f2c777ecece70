"""Checkpoints in the form of the OPUS-MT family, built here."""

import json
import math

import pytest
import torch
from toy_runs import events
from toys import word_pairs, write_tsv
from transformers import AutoModel, AutoTokenizer, GenerationMixin, MarianConfig, MarianMTModel, MarianTokenizer

from vanilla_transformer import Translator

sentencepiece = pytest.importorskip("sentencepiece")
pytestmark = pytest.mark.filterwarnings("ignore:Recommended")
TEXTS = [">>deu<< red dog sees old tree.", "small bird ☃.", ">>fra<< child and green boat near house and dog."]


def marian_tokenizer(folder):
    pieces = ["</s>", "<unk>", ">>deu<<", ">>fra<<"]
    for side, texts in zip(("source", "target"), zip(*word_pairs(300), strict=True), strict=True):
        with (folder / f"{side}.spm").open("wb") as file:
            options = {"vocab_size": 40, "hard_vocab_limit": False, "minloglevel": 2}
            sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(texts), model_writer=file, **options)
        model = sentencepiece.SentencePieceProcessor(str(folder / f"{side}.spm"))
        pieces += [model.id_to_piece(index) for index in range(3, len(model))]
    (folder / "vocab.json").write_text(json.dumps({p: i for i, p in enumerate([*dict.fromkeys(pieces), "<pad>"])}))
    files = (str(folder / name) for name in ("source.spm", "target.spm", "vocab.json"))
    return MarianTokenizer(*files, source_lang="en", target_lang="de")


def save_marian(folder, **changes):
    torch.manual_seed(0)
    tokenizer = marian_tokenizer(folder)
    pad = tokenizer.pad_token_id
    settings = {
        "vocab_size": len(tokenizer), "d_model": 32, "encoder_layers": 2, "decoder_layers": 1, "encoder_ffn_dim": 48,
        "decoder_ffn_dim": 48, "encoder_attention_heads": 4, "decoder_attention_heads": 4, "init_std": 0.25,
        "activation_function": "swish", "scale_embedding": True, "max_position_embeddings": 512, "pad_token_id": pad,
        "decoder_start_token_id": pad, "bos_token_id": 0, "eos_token_id": 0, "forced_eos_token_id": 0,
    }  # fmt: skip
    model = MarianMTModel(MarianConfig(**{**settings, **changes})).eval()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(torch.randn_like(parameter) * 0.1 * (parameter.dim() == 1))
        model.lm_head.weight[pad] = 0
        model.final_logits_bias.normal_()[0, pad] = 20  # only the ban keeps it out
    model.generation_config.update(bad_words_ids=[[pad]], num_beams=4, max_length=512, renormalize_logits=True)
    model.save_pretrained(folder / "marian")
    tokenizer.save_pretrained(folder / "marian")
    return model, tokenizer


@pytest.fixture(scope="module", params=[{}, {"activation_function": "gelu", "scale_embedding": False}])
def imported(request, tmp_path_factory, command):
    folder = tmp_path_factory.mktemp("opus")
    marian, tokenizer = save_marian(folder, **request.param)
    command("import-marian", folder / "marian", "--output", folder / "ours")
    return marian, tokenizer, folder / "ours"


def test_token_ids_logits_and_search_results_are_marians(imported, monkeypatch):
    marian, tokenizer, folder = imported
    model, targets = AutoModel.from_pretrained(folder), ["rot Hund sieht alt Baum."] * 3
    assert AutoTokenizer.from_pretrained(folder)(TEXTS, text_target=targets) == tokenizer(TEXTS, text_target=targets)
    batch = tokenizer(TEXTS, text_target=targets, padding=True, return_tensors="pt")
    torch.testing.assert_close(model(**batch).logits, marian(**batch).logits, atol=1e-4, rtol=0)
    del batch["labels"]
    searches = [{"num_beams": 1, "max_length": 12}, {"length_penalty": 0.0, "max_length": 9, "min_length": 7}]
    expected = [marian.generate(**batch, **settings) for settings in searches]
    monkeypatch.delattr(GenerationMixin, "generate")  # our own search must do it
    assert [model.generate(**batch, **settings).tolist() for settings in searches] == [x.tolist() for x in expected]
    assert (model.config.source_lang, model.config.target_lang) == ("en", "de")


def test_spans_terms_confidences_and_pictures_work_with_marians_tokenizer(imported):
    translator = Translator.from_pretrained(imported[2], glossary={"dog": "Hund"})
    translator.model.generation_config.max_length = 14
    text = ">>deu<< red <b>dog</b> sees {tree} ☃ near boat."
    (found,) = translator.translate_with_details([text], confidences=True, alignment=True)[0].translations
    assert [found.text.count(part) for part in ("<b>", "</b>", "{tree}", "☃")] == [1] * 4 and "Hund" in found.text
    assert sum(math.log(p) for _, p in found.confidences) == pytest.approx(found.log_probability, abs=1e-3)
    assert all(0 < i < 8 and j < len(found.text.split()) for i, j in found.alignment)
    maps = translator.attention("red dog sees tree.", "rot Hund sieht Baum.")
    assert maps.cross.keys == ["red", "dog", "sees", "tree", ".", "</s>"] and maps.cross.queries[1] == "Hund"


def test_every_sentence_gets_the_language_tag(imported):
    translator = Translator.from_pretrained(imported[2], beam_size=1)
    sources = []
    translator.model.encoder.embed_tokens.register_forward_pre_hook(
        lambda _, ids: sources.extend(ids[0].flatten().tolist())
    )
    translator.translate_with_details([">>fra<< Red dog. Old tree."])
    assert sources.count(translator.tokenizer.convert_tokens_to_ids(">>fra<<")) == 2


def test_an_imported_model_fine_tunes_resumes_and_goes_back_to_marian(imported, tmp_path, command):
    marian, tokenizer, folder = imported
    pairs = word_pairs(45)
    train, valid = write_tsv(tmp_path / "t.tsv", pairs[:40]), write_tsv(tmp_path / "v.tsv", pairs[40:])
    arguments = ["train", "--from", folder, "--train", train, "--valid", valid, "--output", tmp_path / "run"]
    command(*arguments, "--max-steps", 1)
    sources, targets = map(list, zip(*pairs[40:], strict=True))
    batch = tokenizer(sources, text_target=targets, padding=True, return_tensors="pt")
    batch["labels"][batch["labels"] == tokenizer.pad_token_id] = -100
    loss = marian(**batch).loss.item()
    assert events(tmp_path / "run", "valid_loss")[1] == pytest.approx(loss, rel=0.002)
    assert "Resuming" in command(*arguments, "--max-steps", 15).err
    assert events(tmp_path / "run", "valid_loss")[15] < 0.995 * loss
    assert AutoModel.from_pretrained(tmp_path / "run").generation_config.bad_words_ids == [[tokenizer.pad_token_id]]
    command("export", folder, "--to", "marian", "--output", tmp_path / "back")
    assert MarianMTModel.from_pretrained(tmp_path / "back")(**batch).loss.item() == pytest.approx(loss)


def test_an_imported_model_exports_to_ctranslate2(imported, tmp_path, command):
    ctranslate2 = pytest.importorskip("ctranslate2")
    marian, tokenizer, folder = imported
    command("export", folder, "--to", "ctranslate2", "--output", tmp_path)
    batch = tokenizer(TEXTS[:1], return_tensors="pt")
    expected = marian.generate(**batch, num_beams=1, min_new_tokens=6, max_new_tokens=7)[0, 1:7].tolist()
    source = tokenizer.convert_ids_to_tokens(batch["input_ids"][0])
    options = {"beam_size": 1, "min_decoding_length": 6, "max_decoding_length": 6}
    (result,) = ctranslate2.Translator(str(tmp_path)).translate_batch([source], **options)
    assert result.hypotheses[0] == tokenizer.convert_ids_to_tokens(expected)


@pytest.mark.parametrize(
    "change", [{"share_encoder_decoder_embeddings": False}, {"decoder_ffn_dim": 16}, {"activation_function": "tanh"}]
)
def test_what_cannot_be_imported_is_refused_by_name(tmp_path, refusal, change):
    save_marian(tmp_path, **change)
    assert next(iter(change))[:10] in refusal("import-marian", tmp_path / "marian", "--output", tmp_path / "ours")


def test_pickles_are_not_read_and_a_missing_extra_is_named(tmp_path, refusal, monkeypatch):
    save_marian(tmp_path)
    arguments = ["import-marian", tmp_path / "marian", "--output", tmp_path / "ours"]
    assert "import-marian" in refusal("translate", tmp_path / "marian")
    monkeypatch.setattr("vanilla_transformer.hub.loading.is_sentencepiece_available", lambda: False)
    assert "[marian]" in refusal(*arguments)
    (tmp_path / "marian" / "model.safetensors").rename(tmp_path / "marian" / "pytorch_model.bin")
    assert "Pickled weights are never read" in refusal(*arguments)
