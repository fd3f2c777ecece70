"""The export to ONNX, run by onnxruntime and by the published transformers.js."""

import functools
import json
import re
import shutil
import subprocess
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from sacrebleu import corpus_bleu
from selenium.webdriver.support.wait import WebDriverWait
from toys import END, batch_of, sentences, toy_model
from transformers import AutoModel, AutoTokenizer
from vanilla_training.corpus.tokenizer import train_tokenizer

from benchmarks.onnx_greedy import OnnxTranslator
from vanilla_transformer import Translator, bundled_model_path
from vanilla_transformer.bundled import SAMPLE_CORPUS
from vanilla_transformer.convert.limits import plain_transformer
from vanilla_transformer.convert.onnx import export_onnx, graph_files
from vanilla_transformer.errors import UserError
from vanilla_transformer.io.pairs import Pair

TESTS = Path(__file__).parent
SAMPLE = [line.split("\t")[0] for line in SAMPLE_CORPUS.read_text(encoding="utf-8").splitlines()[1:]]
TYPED = [
    "« Merci »\u00a0!",
    "  L’e\u0301te\u0301\u200b  est\tchaud… ",
    "„Oui“ – 1\u202f000 € et 5 $&",
    "Un 🐈, 猫 et می‌روم",
]
IN_NODE = """
import { AutoConfig, AutoTokenizer, pipeline } from "@huggingface/transformers";
const [folders, pushed, other, texts] = JSON.parse(process.argv[1]);
const translations = [];
for (const folder of folders) translations.push(await (await pipeline("translation", folder))(texts));
const config = await AutoConfig.from_pretrained(pushed);
config.model_type = "marian";
translations.push(await (await pipeline("translation", pushed, { config, dtype: "fp32" }))(texts));
const tokenizer = await AutoTokenizer.from_pretrained(other);
console.log(JSON.stringify([translations, texts.map((text) => tokenizer.encode(">>de<< " + text))]));
"""


@pytest.fixture(scope="module")
def exported(tmp_path_factory, command):
    folder = tmp_path_factory.mktemp("onnx")
    for precision in ("fp32", "int8"):
        command(
            "export", bundled_model_path(), "--to", "onnx", "--precision", precision, "--output", folder / precision
        )
    return folder


@pytest.fixture(scope="module")
def generated():
    model, tokenizer = (kind.from_pretrained(bundled_model_path()) for kind in (AutoModel, AutoTokenizer))

    def greedy(texts):
        output = model.generate(**tokenizer(texts, padding=True, return_tensors="pt"), num_beams=1)
        return tokenizer.batch_decode(output, skip_special_tokens=True)

    return greedy


@pytest.fixture(scope="module")
def node_modules():
    if not (shutil.which("node") and (TESTS / "node_modules").is_dir()):
        pytest.skip("transformers.js is missing; run npm install --ignore-scripts in tests/")
    return TESTS / "node_modules"


def in_batches(translate, texts, size):
    return [one for start in range(0, len(texts), size) for one in translate(texts[start : start + size])]


def test_fp32_gives_what_generate_does_alone_and_in_padded_batches(exported, generated):
    texts = [*SAMPLE, *TYPED, *(f"{one} {other}" for one in SAMPLE[:58] for other in SAMPLE[-2:])]
    expected, translate = generated(texts), OnnxTranslator(exported / "fp32").translate
    assert len(texts) == 200 and in_batches(translate, texts, 40) == expected
    assert in_batches(translate, texts[::10], 1) == expected[::10]


def test_int8_is_small_and_does_not_depend_on_the_batch(exported):
    assert sum(path.stat().st_size for path in (exported / "int8").rglob("*")) < 8e6
    small = OnnxTranslator(exported / "int8")
    assert small.translate(SAMPLE) == in_batches(small.translate, SAMPLE, 1)


def test_int8_loses_at_most_half_a_point_of_bleu(exported, public_data):
    sources, references = (
        (public_data / f"tatoeba-fr-en/valid.{language}").read_text("utf-8").splitlines()[:600]
        for language in ("fr", "en")
    )
    exact = Translator.from_pretrained(bundled_model_path(), raw=True, beam_size=1).translate(sources)
    small = in_batches(OnnxTranslator(exported / "int8").translate, sources, 20)
    assert corpus_bleu(small, [references]).score > corpus_bleu(exact, [references]).score - 0.5


@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"position_encoding": "learned", "activation": "gelu", "normalize_before": True, "layer_norm_eps": 0.01},
        {"position_encoding": "none", "activation": "silu", "scale_attention": False, "scale_embedding": False},
        {"output_bias": True, "source_vocab_size": 60},
    ],
)
def test_every_setting_gives_the_models_logits_with_and_without_a_past(french, settings, int8):
    model = toy_model(dtype=torch.float32, **settings)
    encoder, decoder = map(onnxruntime.InferenceSession, graph_files(model, french.tokenizer, int8).values())
    batch, targets = batch_of(sentences([300, 2, 9]), side="left"), torch.tensor(sentences([8, 8, 8]))[:, :-1]
    feeds = {name: values.long().numpy() for name, values in batch.items()}
    feeds = {"encoder_hidden_states": encoder.run(None, feeds)[0], "encoder_attention_mask": feeds["attention_mask"]}
    names = [output.name.replace("present", "past_key_values") for output in decoder.get_outputs()[1:]]
    past, found = [np.ones((3, 2, 1, 8), np.float32)] * len(names), []  # the dummy that Optimum passes
    for step, tokens in enumerate(targets.split([3, 1, 3], dim=1)):
        feeds |= {"input_ids": tokens.numpy(), "use_cache_branch": np.array([step > 0])}
        logits, *past = decoder.run(None, feeds | dict(zip(names, past, strict=True)))
        found.append(torch.from_numpy(logits))
    expected = model(**batch, decoder_input_ids=targets).logits
    assert END not in targets
    assert (torch.cat(found, 1) - expected).norm() / expected.norm() < (0.05 if int8 else 1e-5)


def test_what_cannot_be_exported_is_refused_by_name(tmp_path, french, refusal, monkeypatch):
    with pytest.raises(UserError, match="cannot express d_k = 4"):
        graph_files(toy_model(d_k=4), french.tokenizer, False)
    with pytest.raises(UserError, match="this model's Pieces has none"):
        graph_files(toy_model(), type("Pieces", (), {"is_fast": False})(), False)
    with pytest.raises(UserError, match="is a Mine, whose own code onnx would ignore"):
        plain_transformer(type("Mine", (type(toy_model()),), {})(toy_model().config), "it", "onnx")
    arguments = "export", bundled_model_path(), "--to", "onnx", "--output", tmp_path / "new"
    assert "fp32 or int8" in refusal(*arguments, "--precision", "fp16")
    monkeypatch.setattr("vanilla_transformer.convert.onnx._MOST_BYTES", 1000)
    assert "holds 2 GB" in refusal(*arguments)
    monkeypatch.setitem(sys.modules, "vanilla_transformer.convert.onnx_graph", None)
    assert "[onnx]" in refusal(*arguments) and not list(tmp_path.rglob("*.*"))


def test_transformers_js_translates_under_node(exported, generated, node_modules, tmp_path):
    """The sentences of the batch end at different steps, and the last tokenizer has fitted rules and a tag."""
    texts = [*SAMPLE[:8], *TYPED]
    pushed = shutil.copytree(bundled_model_path(), tmp_path / "pushed")
    shutil.copytree(exported / "fp32/onnx", pushed / "onnx")
    tokenizer = train_tokenizer([Pair(text, text) for text in texts], 400, [">>de<<"])
    export_onnx(toy_model(dtype=torch.float32), tokenizer, tmp_path / "other", False)
    arguments = json.dumps([[exported / "fp32", exported / "int8"], pushed, tmp_path / "other", texts], default=str)
    node = subprocess.run(["node", "--input-type=module", "-e", IN_NODE, arguments], cwd=TESTS, capture_output=True)
    assert node.returncode == 0, node.stderr[-2000:]
    translations, ids = json.loads(node.stdout)
    exact, small, beside = ([one["translation_text"] for one in batch] for batch in translations)
    assert exact == beside == generated(texts)
    assert small[:8] == OnnxTranslator(exported / "int8").translate(texts[:8])
    assert ids == tokenizer([f">>de<< {text}" for text in texts])["input_ids"]


def test_the_manuals_page_translates_in_a_browser_with_no_network(exported, node_modules, browser, tmp_path):
    page = re.search(r"```html\n(.*?)```", (TESTS.parent / "docs/deploying.md").read_text("utf-8"), re.DOTALL)[1]
    (tmp_path / "index.html").write_text(page, encoding="utf-8")
    (tmp_path / "node_modules").symlink_to(node_modules)
    (tmp_path / "fr-en-onnx").symlink_to(exported / "int8")
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        try:
            browser.get(f"http://127.0.0.1:{site.server_port}/")
            result = browser.find_element("id", "result")
            WebDriverWait(browser, 60).until(lambda _: result.text != "Loading…")
        finally:
            site.shutdown()
    assert result.text == "My sister bought a red car."
