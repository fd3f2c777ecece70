"""Uses a light install as a server's owner would. `check-packages` runs this with that install's own Python."""

import importlib.metadata
import importlib.util
import json
import re
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

from packaging.requirements import Requirement

import vanilla_transformer

COMMAND = Path(sys.executable).with_name("vanilla-transformer")
SENTENCE = "Le chien de {name} est <b>très</b> vieux, et il a 12 ans."


def run(*arguments, status=0):
    result = subprocess.run([COMMAND, *arguments], input=SENTENCE, capture_output=True, text=True)
    assert result.returncode == status and "Traceback" not in result.stderr, result.stderr
    return result.stdout + result.stderr


def check_contents():
    assert not importlib.util.find_spec("torch")
    assert sum(path.stat().st_size for path in Path(sys.prefix, "lib").rglob("*")) < 180e6  # pip would add 20 MB
    installed = {one.name.lower().replace("_", "-"): one.version for one in importlib.metadata.distributions()}
    for needed in map(Requirement, importlib.metadata.requires("vanilla-transformer")):
        assert needed.name not in installed or installed[needed.name] in needed.specifier, needed


def check_translating(work):
    assert re.search(r"\{name\}.*dog.*<b>very</b>", run("translate", "--precision", "int8", "--alignment"))
    documents = {
        "a.md": "---\ntitle: Le chien\n---\n\nLe *chien* est noir.\n",
        "b.html": "<p>Le <i>chien</i> est noir.</p>",
        "c.po": 'msgid "Le chien est noir."\nmsgstr ""\n',
        "d.srt": "1\n00:00:01,000 --> 00:00:02,000\nLe chien est noir.\n",
        "e.xlf": '<xliff version="1.2"><file source-language="fr"><body><trans-unit id="1">'
        "<source>Le chien est noir.</source></trans-unit></body></file></xliff>",
    }
    (work / "fr").mkdir()
    for name, text in documents.items():
        (work / "fr" / name).write_text(text, encoding="utf-8")
    run("translate", "--input", work / "fr", "--output", work / "en")
    assert all("dog" in (work / "en" / name).read_text("utf-8") for name in documents)


def check_serving():
    with subprocess.Popen(
        [COMMAND, "serve", "--port", "0"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as server:
        try:
            address = next(filter(None, (re.search(r"http://[\d.:]+", line.decode()) for line in server.stdout)))[0]
            body = json.dumps({"q": SENTENCE, "source": "auto", "target": "en", "alternatives": 2}).encode()
            request = urllib.request.Request(f"{address}/translate", body, {"Content-Type": "application/json"})
            assert "dog" in json.load(urllib.request.urlopen(request))["translatedText"]
        finally:
            server.terminate()


def check_refusals(work):
    assert "pip install ." in run("train", "--train", "corpus", "--output", work / "run", status=1)
    damaged = shutil.copytree(vanilla_transformer.bundled_model_path(), work / "damaged")
    (damaged / "model.safetensors").write_bytes(b"cut short")
    assert re.search("The engine cannot load.*needs torch.*pip install", run("translate", damaged, status=1))


with tempfile.TemporaryDirectory() as folder:
    check_contents()
    check_translating(Path(folder))
    check_serving()
    check_refusals(Path(folder))
