"""Checkpoints in the form of the OPUS-MT family, built here."""

import json
import math
import os
from pathlib import Path

import pytest
import sentencepiece
import torch
from hub_double import run_python, running_hub
from hypothesis import given
from test_quick_tokenizers import assert_same_tokenizers, texts_to_tokenize
from toy_runs import events
from toys import FRENCH_MODEL, word_pairs, write_tsv
from transformers import AutoModel, AutoTokenizer, GenerationMixin, MarianConfig, MarianMTModel, MarianTokenizer

from vanilla_transformer import Translator
from vanilla_transformer.convert import marian as importer
from vanilla_transformer.decoding.text_search import TextSearch
from vanilla_transformer.server.directions import Directions

pytestmark = pytest.mark.filterwarnings("ignore:Recommended")
SEPARATE = {"share_encoder_decoder_embeddings": False}
TEXTS = [">>deu<< red dog sees old tree.", "small bird ☃.", ">>fra<< child and green boat near house and dog."]


def marian_tokenizer(folder, separate, tags, labels):
    vocabularies = []
    for side, texts in zip(("source", "target"), zip(*word_pairs(300), strict=True), strict=True):
        with (folder / f"{side}.spm").open("wb") as file:
            options = {"vocab_size": 40, "hard_vocab_limit": False, "minloglevel": 2}
            sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(texts), model_writer=file, **options)
        model = sentencepiece.SentencePieceProcessor(str(folder / f"{side}.spm"))
        vocabularies.append([model.id_to_piece(index) for index in range(3, len(model))])
    shared = [
        *dict.fromkeys(["</s>", "<unk>", *(f">>{tag}<<" for tag in tags), *vocabularies[0], *vocabularies[1]]),
        "<pad>",
    ]
    names = ["vocab.json", "target_vocab.json"][: 1 + separate]
    for name, pieces in zip(names, (shared, [*shared[:2], *shared[-2:1:-1], "<pad>", "▁more"]), strict=False):
        (folder / name).write_text(json.dumps({piece: index for index, piece in enumerate(pieces)}))
    files = (str(folder / name) for name in ("source.spm", "target.spm", *names))
    return MarianTokenizer(*files, source_lang=labels[0], target_lang=labels[1], separate_vocabs=separate)


def save_marian(folder, tags=("deu", "fra"), labels=("en", "de"), **changes):
    torch.manual_seed(0)
    separate = not changes.get("share_encoder_decoder_embeddings", True)
    tokenizer = marian_tokenizer(folder, separate, tags, labels)
    pad = tokenizer.pad_token_id
    settings = {
        "vocab_size": len(tokenizer), "d_model": 32, "encoder_layers": 2, "decoder_layers": 1, "encoder_ffn_dim": 48,
        "decoder_ffn_dim": 48, "encoder_attention_heads": 4, "decoder_attention_heads": 4, "init_std": 0.25,
        "activation_function": "swish", "scale_embedding": True, "max_position_embeddings": 512, "pad_token_id": pad,
        "decoder_start_token_id": pad, "bos_token_id": 0, "eos_token_id": 0, "forced_eos_token_id": 0,
        "decoder_vocab_size": len(tokenizer) + separate,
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


@pytest.fixture(scope="module", params=[{}, {"activation_function": "gelu", "scale_embedding": False, **SEPARATE}])
def imported(request, tmp_path_factory, command):
    folder = tmp_path_factory.mktemp("opus")
    marian, tokenizer = save_marian(folder, **request.param)
    command("import-marian", folder / "marian", "--output", folder / "ours")
    return marian, tokenizer, folder / "ours"


def test_a_memory_guides_an_imported_model(imported):
    translator = Translator.from_pretrained(imported[2], target_lang="deu")
    translator.add_to_memory("red dog sees old tree!", "rot Hund sieht alt Baum.")
    assert translator.translate_quietly(["red dog sees old tree."])[0].startswith("rot Hund sieht")


def test_token_ids_logits_and_search_results_are_marians(imported, monkeypatch):
    marian, tokenizer, folder = imported
    model, targets = AutoModel.from_pretrained(folder), ["rot Hund sieht alt Baum."] * 3
    assert AutoTokenizer.from_pretrained(folder)(TEXTS, text_target=targets) == tokenizer(TEXTS, text_target=targets)
    batch = tokenizer(TEXTS, text_target=targets, padding=True, return_tensors="pt")
    torch.testing.assert_close(model(**batch).logits, marian(**batch).logits, atol=1e-4, rtol=0)
    del batch["labels"]
    searches = [{"num_beams": 1, "max_length": 12}, {"length_penalty": 0.0, "max_length": 9, "min_length": 7}]
    monkeypatch.setattr(marian.config, "vocab_size", marian.config.decoder_vocab_size)  # 5.17's search reads this one
    expected = [marian.generate(**batch, **settings) for settings in searches]
    monkeypatch.delattr(GenerationMixin, "generate")  # our own search must do it
    assert [model.generate(**batch, **settings).tolist() for settings in searches] == [x.tolist() for x in expected]
    assert (model.config.directions, model.config.target_lang) == ([["en", "deu"], ["en", "fra"]], "deu")


@given(texts_to_tokenize)
def test_the_quick_tokenizer_is_marians(imported, texts):
    assert_same_tokenizers(imported[2], texts)


def test_spans_terms_confidences_and_pictures_work_with_marians_tokenizer(imported):
    translator = Translator.from_pretrained(imported[2], glossary={"dog": "Hund"})
    translator.model.generation_config.max_length = 14
    text = ">>deu<< red <b>dog</b> sees {tree} ☃ near boat."
    (found,) = translator.translate_with_details([text], confidences=True, alignment=True)[0].translations
    assert [found.text.count(part) for part in ("<b>", "</b>", "{tree}", "☃")] == [1] * 4 and "Hund" in found.text
    assert sum(math.log(p) for _, p in found.confidences) == pytest.approx(found.log_probability, abs=1e-3)
    assert all(0 < i < 8 and j < len(found.text.split()) for i, j in found.alignment)
    maps = translator.attention("red dog sees tree.", "rot Hund sieht Baum.")
    assert maps.cross.keys == [">>deu<<", "red", "dog", "sees", "tree", ".", "</s>"] and maps.cross.queries[1] == "Hund"


def test_every_sentence_gets_the_language_tag(imported):
    translator = Translator.from_pretrained(imported[2], beam_size=1)
    sources = []
    translator.model.encoder.embed_tokens.register_forward_pre_hook(
        lambda _, ids: sources.extend(ids[0].flatten().tolist())
    )
    translator.translate_with_details([">>fra<< Red dog. Old tree."])
    assert sources.count(translator.tokenizer.convert_tokens_to_ids(">>fra<<")) == 2


@pytest.fixture
def first_tokens(monkeypatch):
    """The id that each source starts with, as the model gets it."""
    found, encode = [], TextSearch.best

    def best(self, texts, *others):
        found.extend(row[0] for row in self.encode_sources(texts))
        return encode(self, texts, *others)

    monkeypatch.setattr(TextSearch, "best", best)
    return found


def test_a_multilingual_model_has_a_direction_for_each_tag(tmp_path, command, refusal, first_tokens):
    tags = ("fr", "fr_BE", "es", "la")
    ids = save_marian(tmp_path, tags, labels=("en", "+".join(tags)))[1].get_vocab()
    model = tmp_path / "marian"
    assert "en:fr, en:fr_BE, en:es, en:la" in refusal("translate", model, stdin=b"red dog.")
    command("translate", model, "--target-lang", "Spanish", stdin=b"red dog.")
    command("translate", model, "--target-lang", "fr", stdin=b"red dog.")
    command("translate", model, stdin=b">>la<< red dog.\n\n")
    assert list(dict.fromkeys(first_tokens)) == [ids[">>es<<"], ids[">>fr<<"], ids[">>la<<"]]

    (catalogue := tmp_path / "a.pot").write_text('msgid ""\nmsgstr "Language: \\n"\n\nmsgid "red dog."\nmsgstr ""\n')
    assert '"Language: es\\n"' in command("translate", model, "--target-lang", "es", "--input", catalogue).out
    assert Directions([("opus", Translator.from_pretrained(model))]).targets_of("en") == ["fr", "fr-BE", "es", "la"]

    command("import-marian", model, "--target-lang", "es", "--output", tmp_path / "es")
    command("translate", tmp_path / "es", stdin=b"red dog.")
    assert first_tokens[-1] == ids[">>es<<"]
    assert "fr, fr_BE, es, la" in refusal("import-marian", model, "--target-lang", "de", "--output", tmp_path / "de")


@pytest.mark.parametrize(
    ("tags", "labels", "directions"),
    [
        ((), ("fr+es", "en"), [["fr", "en"], ["es", "en"]]),
        (("deu", "nld"), ("gem", "gem"), [["mul", "deu"], ["mul", "nld"]]),
    ],
)
def test_a_model_of_several_source_languages_takes_each(tmp_path, tags, labels, directions):
    save_marian(tmp_path, tags, labels)
    translator = Translator.from_pretrained(tmp_path / "marian", source_lang="es", target_lang=directions[0][1])
    assert translator.model.config.directions == directions and translator.score("red dog.", "rot Hund.").score < 0


def test_an_imported_model_fine_tunes_resumes_and_goes_back_to_marian(imported, tmp_path, command):
    marian, tokenizer, folder = imported
    pairs = word_pairs(45)
    train, valid = write_tsv(tmp_path / "t.tsv", pairs[:40]), write_tsv(tmp_path / "v.tsv", pairs[40:])
    arguments = ["train", "--from", folder, "--train", train, "--valid", valid, "--output", tmp_path / "run"]
    command(*arguments, "--max-steps", 1)
    sources, targets = map(list, zip(*pairs[40:], strict=True))
    tagged = [f">>deu<< {source}" for source in sources]
    batch = tokenizer(tagged, text_target=targets, padding=True, return_tensors="pt")
    batch["labels"][batch["labels"] == tokenizer.pad_token_id] = -100
    loss = marian(**batch).loss.item()
    assert events(tmp_path / "run", "valid_loss")[1] == pytest.approx(loss, rel=0.002)
    assert "Resuming" in command(*arguments, "--max-steps", 15).err
    assert events(tmp_path / "run", "valid_loss")[15] < 0.995 * loss
    assert AutoModel.from_pretrained(tmp_path / "run").generation_config.bad_words_ids == [[tokenizer.pad_token_id]]
    assert AutoModel.from_pretrained(tmp_path / "run").config.target_lang == "deu"
    command("export", folder, "--to", "marian", "--output", tmp_path / "back")
    assert MarianMTModel.from_pretrained(tmp_path / "back")(**batch).loss.item() == pytest.approx(loss)


@pytest.mark.parametrize(("known", "is_new"), [("de", True), ("gmw", False)])
def test_an_imported_model_transfers_unless_its_group_may_have_the_language(tmp_path, command, known, is_new):
    save_marian(tmp_path, tags=(), labels=("en", known), **SEPARATE)
    parent = tmp_path / "marian"
    options = ["--train", write_tsv(tmp_path / "t.tsv", word_pairs(45)), "--columns", "en,de", "--max-steps", 2]
    command("train", "--from", parent, "--target-lang", "nl", *options, "--output", tmp_path / "run")
    translator = Translator.from_pretrained(tmp_path / "run", backend="native")
    assert (" Hund" in translator.tokenizer.get_vocab()) == is_new
    assert translator.model.generation_config.eos_token_id == translator.tokenizer.eos_token_id
    assert (translator.model.generation_config.bad_words_ids is None) == is_new


def test_an_imported_model_exports_to_ctranslate2(imported, tmp_path, command):
    ctranslate2 = pytest.importorskip("ctranslate2")
    marian, tokenizer, folder = imported
    command("export", folder, "--to", "ctranslate2", "--output", tmp_path)
    batch = tokenizer(TEXTS[:1], return_tensors="pt")
    expected = marian.generate(**batch, num_beams=1, min_new_tokens=6, max_new_tokens=7)[0, 1:7].tolist()
    source = [*tokenizer.tokenize(TEXTS[0]), "</s>"]
    options = {"beam_size": 1, "min_decoding_length": 6, "max_decoding_length": 6}
    (result,) = ctranslate2.Translator(str(tmp_path)).translate_batch([source], **options)
    assert result.hypotheses[0] == tokenizer.convert_ids_to_tokens(expected)


@pytest.mark.parametrize(
    "change", [{"tie_word_embeddings": False}, {"decoder_ffn_dim": 16}, {"activation_function": "tanh"}]
)
def test_what_cannot_be_imported_is_refused_by_name(tmp_path, refusal, change):
    save_marian(tmp_path, **change)
    assert next(iter(change))[:10] in refusal("import-marian", tmp_path / "marian", "--output", tmp_path / "ours")


def as_first_published(folder, model, dtype, **extra):
    """Only a .bin file, with the sinusoids and without the output layer; the search's settings are in config.json."""
    weights = {name: tensor.to(dtype) for name, tensor in model.state_dict().items() if name != "lm_head.weight"}
    torch.save(weights | extra, folder / "pytorch_model.bin", _use_new_zipfile_serialization=dtype == torch.float16)
    search = {name: getattr(model.generation_config, name) for name in ("bad_words_ids", "num_beams", "max_length")}
    config = json.loads((folder / "config.json").read_text()) | search | {"torch_dtype": str(dtype)[6:]}
    (folder / "config.json").write_text(json.dumps({name: config[name] for name in config.keys() - {"dtype"}}))
    for name in ("model.safetensors", "generation_config.json"):
        (folder / name).unlink()


@pytest.mark.parametrize(("dtype", "activation"), [(torch.float32, "swish"), (torch.float16, "relu")])
def test_a_published_model_just_works_and_is_converted_once(tmp_path, command, monkeypatch, dtype, activation):
    marian, tokenizer = save_marian(tmp_path, activation_function=activation)
    as_first_published(folder := tmp_path / "marian", marian, dtype)
    conversions, convert = [], importer.from_marian
    monkeypatch.setattr(importer, "from_marian", lambda *given: conversions.append(1) or convert(*given))
    translator, batch = Translator.from_pretrained(folder), tokenizer(TEXTS[0], text_target="Hund", return_tensors="pt")
    torch.testing.assert_close(
        translator.model(**batch).logits, marian.to(dtype).float()(**batch).logits, atol=0.02, rtol=0
    )
    search = translator.model.generation_config
    assert (search.num_beams, search.bad_words_ids) == (4, [[tokenizer.pad_token_id]])
    assert command("translate", folder, stdin=b"red dog.").out == translator.translate("red dog.") + "\n"
    corpus = write_tsv(tmp_path / "c.tsv", word_pairs(9))
    command("train", "--from", folder, "--train", corpus, "--max-steps", 1, "--output", tmp_path / "run")
    assert len(conversions) == 1
    os.utime(folder / "pytorch_model.bin", (0, 0))
    assert Translator.from_pretrained(folder) and len(conversions) == 2


class RunsCode:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_a_file_that_needs_more_than_weights_only_mode_is_refused(tmp_path, refusal):
    as_first_published(tmp_path / "marian", save_marian(tmp_path)[0], torch.float32, more=RunsCode(tmp_path / "ran"))
    for arguments in (["import-marian", "--output", tmp_path / "ours"], ["translate"]):
        assert "holds more than weights" in refusal(*arguments, tmp_path / "marian")
    assert not (tmp_path / "ran").exists()


def test_a_hub_id_with_only_bin_weights_asks_nothing_of_a_third_party(tmp_path, command):
    as_first_published(tmp_path / "marian", save_marian(tmp_path)[0], torch.float32)
    code = """if True:
        import transformers.modeling_utils, os, sys, commands
        transformers.modeling_utils.auto_conversion = lambda *_, **__: os._exit(9)
        print(commands.run_command("translate", "me/ours").err)
        print(commands.run_command("translate", "me/opus", stdin=b"red dog.").out, end="")
    """
    with running_hub() as hub:
        hub.repos["me/opus"] = {path.name: path.read_bytes() for path in (tmp_path / "marian").iterdir()}
        hub.repos["me/ours"] = hub.repos["me/opus"] | {"config.json": Path(FRENCH_MODEL, "config.json").read_bytes()}
        refused, translated = run_python(code, endpoint=hub.url, home=tmp_path / "home").split("\n", 1)
    assert "Only Marian models are read from .bin files" in refused
    assert translated == command("translate", tmp_path / "marian", stdin=b"red dog.").out
