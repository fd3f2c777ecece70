"""Nothing that a user gives is ignored: it is used, or refused by name."""

import gzip
import json
import subprocess
import sys

import pandas
import pytest
import sacrebleu
import typer
from toy_runs import events, train_arguments
from toys import FRENCH_MODEL, batch_of, sentences, toy_model

from vanilla_transformer import Translator
from vanilla_transformer.cli.main import app

FLAGS = [
    (name, flag)
    for name, own in typer.main.get_command(app).commands.items()
    for flag in own.params
    if flag.opts[0].startswith("--") and not flag.is_flag
]


@pytest.mark.parametrize(("name", "flag"), FLAGS, ids=[f"{name}{flag.opts[0]}" for name, flag in FLAGS])
def test_every_flag_given_twice_is_taken_twice_or_refused(refusal, name, flag):
    arguments = [flag.opts[0], "1", f"{flag.opts[0]}=2"]
    if flag.multiple:
        context = typer.main.get_command(app).commands[name].make_context(name, arguments, resilient_parsing=True)
        assert [float(str(value)) for value in context.params[flag.name]] == [1, 2]
    else:
        assert f"{flag.opts[0]} is given 2 times" in refusal(name, *arguments)


def test_several_references_all_count(tmp_path, command, refusal):
    texts = {"h": ["a b c d e", "f g h i"], "a": ["a b c d e", "x y z w"], "b": ["q r s", "f g h i j"], "c": ["one"]}
    for name, lines in texts.items():
        (tmp_path / name).write_text("\n".join(lines))
    arguments = ["evaluate", "--hypotheses", tmp_path / "h", "--references", tmp_path / "a", "--references"]
    for extra in ([], ["--interval"]):
        scores = json.loads(command(*arguments, tmp_path / "b", "--json", *extra).out)
        assert scores["bleu"] == sacrebleu.corpus_bleu(texts["h"], [texts["a"], texts["b"]]).score
        assert "nrefs:2" in scores["signature"]
    assert f"{tmp_path / 'c'} has 1" in refusal(*arguments, tmp_path / "c")
    assert "--beam-size has no effect with --hypotheses" in refusal(*arguments, tmp_path / "b", "--beam-size", 2)
    assert "--device has no effect" in refusal(
        "compare", tmp_path / "a", tmp_path / "b", "--test", "t", "--device", "cpu"
    )


@pytest.mark.parametrize("table", [{"a": "Il pleut."}, pandas.DataFrame({"fr": ["Il pleut."]})])
def test_the_keys_of_a_table_are_not_translated(french, table):
    for call in (french.translate, french.translate_with_details, lambda given: french.score(given, ["It rains."])):
        with pytest.raises(TypeError, match="pass its values or a column"):
            call(table)
    assert french.translate(pandas.Series(["Il pleut."])) == french.translate(["Il pleut."])


@pytest.mark.parametrize("name", ["head_mask", "atention_mask"])
def test_an_unknown_argument_of_the_model_is_named(name):
    model, batch = toy_model(), batch_of(sentences([3]), sentences([4]))
    with pytest.warns(UserWarning, match=name):
        model(**batch, **{name: batch["attention_mask"]})
    with pytest.warns(UserWarning, match=name):
        model.get_encoder()(batch["input_ids"], **{name: batch["attention_mask"]})


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("name", ["in.txt", "in.txt.gz", "in.md.gz"])
def test_a_file_keeps_its_line_ends_and_gz_is_zipped(tmp_path, command, french, name, end):
    text = f"Il pleut.{end}{end}Merci.{end}"
    (tmp_path / name).write_bytes(gzip.compress(text.encode()) if "gz" in name else text.encode())
    command("translate", FRENCH_MODEL, "--input", tmp_path / name, "--output", tmp_path / "out.GZ")
    assert gzip.decompress((tmp_path / "out.GZ").read_bytes()).decode() == french.translate(text)


@pytest.mark.parametrize("is_named", [True, False])
def test_a_file_is_never_appended_to_while_it_is_read(tmp_path, is_named):
    (path := tmp_path / "f.txt").write_text("Il pleut.\n")
    program = [sys.executable, "-m", "vanilla_transformer", "translate", "--batch-size", "1"]
    with path.open("ab") as sink, path.open("rb") as source:
        options = {"stdin": source, "stdout": sink, "stderr": subprocess.PIPE, "timeout": 60}
        outcome = subprocess.run(program + ["--input", str(path)] * is_named, **options)
    assert b"is the input too" in outcome.stderr and path.read_text() == "Il pleut.\n"


def test_json_lines_may_end_in_bare_carriage_returns(tmp_path, command):
    (tmp_path / "c.jsonl").write_bytes(b'{"en": "a dog", "de": "ein Hund"}\r{"en": "a cat", "de": "eine Katze"}\r')
    printed = command("corpus", tmp_path / "c.jsonl", "--source-lang", "en", "--target-lang", "de", "--jsonl").out
    assert len(printed.splitlines()) == 2


def test_an_undeclared_entity_in_tmx_is_reported_with_its_line(tmp_path, refusal):
    unit = '<tu><tuv xml:lang="en"><seg>a{}b</seg></tuv><tuv xml:lang="de"><seg>c d</seg></tuv></tu>\n'
    (tmp_path / "m.tmx").write_text(f"<tmx>\n<body>\n{unit.format(' ') * 2000}{unit.format('&nbsp;')}</body></tmx>")
    message = refusal("corpus", tmp_path / "m.tmx", "--source-lang", "en", "--target-lang", "de")
    assert "m.tmx:2003:" in message and "nbsp" in message


def test_batches_shrink_as_the_beam_grows(french, monkeypatch):
    sizes, decoder = [], type(french.search.model.decoder(french.search.request()))
    search = decoder.search
    monkeypatch.setattr(decoder, "search", lambda *call: sizes.append(call[-2]) or search(*call))
    for beam_size in (4, 64, 1000):
        Translator(french.model, french.tokenizer, beam_size=beam_size).translate("Merci.")
    assert sizes == [32, 4, 1]


@pytest.mark.parametrize(
    ("settings", "flags", "named"),
    [
        ({"length_penalty": 1000}, [], "length_penalty must be at most 50"),
        ({"d_ff": 10**10}, [], "d_ff must be at most"),
        ({"d_ff": 2**20, "d_model": 2**16}, [], "lower d_model, d_ff"),
        ({}, ["--weight", "1e12"], "--weight"),
    ],
)
def test_a_size_past_the_limits_is_refused_by_name(tmp_path, refusal, settings, flags, named):
    assert named in refusal(*train_arguments(tmp_path, **settings), *flags)


def test_a_run_that_ends_inside_its_warm_up_says_so_and_has_a_curve(tmp_path, command):
    assert (
        "inside its warm-up of 50"
        in command(*train_arguments(tmp_path, max_steps=6, warmup_steps=50, log_every=50)).out
    )
    assert list(events(tmp_path / "run", "loss")) == [1, 2, 4, 6] and events(tmp_path / "run", "valid_chrf")
