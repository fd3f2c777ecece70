"""As a student works: they edit a file of the model in a copy of the source, and set no variable."""

import json
import shutil
from pathlib import Path

import pytest
from processes import Python
from toys import FRENCH_MODEL
from transformers import AutoModel

import vanilla_transformer
from vanilla_transformer import Translator, edits

SOURCES = ["Le chat dort sur la table.", "Je ne sais pas où il est.", "Nous aimons la musique."]
START = f"""import json, os, sys
os.chdir(sys.argv[1])
sys.path.insert(0, sys.argv[1])
from commands import run_command
import vanilla_transformer
from transformers import AutoModel, pipeline
assert vanilla_transformer.__file__.startswith(sys.argv[1])
FRENCH, TEXT = {FRENCH_MODEL!r}, {SOURCES[0]!r}
said = dict(pipeline=pipeline("translation", model=FRENCH)(TEXT)[0]["translation_text"])
said["translate"] = run_command("translate", FRENCH, stdin=TEXT.encode()).out.strip()
said["export"] = run_command("export", FRENCH, "--to", "marian", "--output", "exported").err
"""
FINE_TUNE = """
corpora = "--train", "c.tsv", "--valid", "c.tsv", "--no-clean"
with open("vanilla_transformer/model/modeling_vanilla.py", "a") as file:
    file.write("raise SystemExit('the next experiment, half typed')")
from vanilla_training.optim import replay
replay._COMMONEST = 100
assert not run_command("train", "--from", FRENCH, *corpora, "--max-steps", 1, "--output", "run").status
said["score"] = vanilla_transformer.Translator.from_pretrained("run").score(TEXT, "The cat.").score
said["caches"] = AutoModel.from_pretrained("run").can_cache()
"""


def with_edit(folder, name, *changes, then=""):
    """Gives what the copy says, and its standard error."""
    package = folder / "vanilla_transformer"
    shutil.copytree(Path(vanilla_transformer.__file__).parent, package, ignore=shutil.ignore_patterns("fr-en*"))
    text = (package / "model" / name).read_text("utf-8")
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    (package / "model" / name).write_text(text, "utf-8")
    out, err = Python("-c", f"{START}{then}print(json.dumps(said))", folder).finished()
    return json.loads(out), err


def test_the_checksums_are_those_of_the_files():
    """If you changed a file on purpose, and the fast paths still compute what it does, paste these into edits.py."""
    now = {name: edits.checksum(source) for name, source in sorted(edits.SOURCES.items())}
    assert now == edits.RELEASED, json.dumps(now, indent=4)
    # Else an edit after such a sign would pass for a comment.
    code = [
        line.partition(b"#")[0] for source in edits.SOURCES.values() for line in source.splitlines() if b"#" in line
    ]
    assert not any(line.count(b'"') % 2 for line in code)


def test_comments_and_line_ends_are_no_edit():
    source = edits.SOURCES["modeling_vanilla.py"]
    annotated = source.replace(b"import math\n", b"import math  # for sqrt\n\n# My notes\n").replace(b"\n", b"\r\n")
    assert edits.checksum(source) == edits.checksum(annotated) != edits.checksum(source.replace(b"10000", b"1000"))


def test_an_edited_layer_runs_everywhere_and_its_model_is_never_taken_for_the_plain_one(french, tmp_path, refusal):
    translations = french.translate(SOURCES)
    (tmp_path / "c.tsv").write_text("".join(f"{a}\t{b}\n" for a, b in zip(SOURCES, translations, strict=True)), "utf-8")
    # Each position now reads the one before, which a cache would hide from it.
    changes = ("return self.fc2(", "return F.pad(x, (0, 0, 1, -1)) + 0 * self.fc2("), ("FeedForward", "Nothing")
    said, err = with_edit(tmp_path, "modeling_vanilla.py", *changes, then=FINE_TUNE)
    assert said["pipeline"] == said["translate"] != translations[0] and "would ignore your edit" in said["export"]
    assert err.count("The fast paths are off, so that your edit of model/modeling_vanilla.py runs") == 1
    run = tmp_path / "run"
    assert json.loads((run / "metrics.jsonl").read_text().splitlines()[-1])["model_bleu"] < 50

    with pytest.raises(ValueError, match=r"_edited_.* has code of its own"):
        AutoModel.from_pretrained(run)
    trusted = Translator.from_pretrained(run, trust_remote_code=True)
    assert trusted.score(SOURCES[0], "The cat.").score == pytest.approx(said["score"], rel=1e-4)
    assert not said["caches"] and not trusted.model.can_cache()
    corpora = "--train", tmp_path / "c.tsv", "--valid", tmp_path / "c.tsv", "--no-clean"
    assert "the model's code has changed" in refusal("train", "--from", FRENCH_MODEL, *corpora, "--output", run)


def test_an_edited_search_runs_and_leaves_the_architecture_as_it_is(tmp_path):
    said, err = with_edit(tmp_path, "beam.py", ("self.length + 1 == self.bound", "self.length == 1"))
    assert said == {"pipeline": "The cat", "translate": "The cat", "export": ""} and "model/beam.py" in err


def test_an_edited_pipeline_runs(french, tmp_path):
    said, _ = with_edit(
        tmp_path, "pipeline_translation.py", ("text} for text in texts", "text.upper()} for text in texts")
    )
    assert said["pipeline"] == french.translate(SOURCES[0]).upper()
