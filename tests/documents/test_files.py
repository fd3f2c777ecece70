"""Files and folders through the command and a real model."""

import json
import re
import shutil
import subprocess

import pytest
from sample_documents import docx, holding, run
from test_formats import runs_of
from toys import FRENCH_MODEL

from vanilla_transformer.documents.formats import ENDINGS

TEXTS = "Il pleut.", "Le chien est noir.", "Je suis fatigué."


def saved(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize("format", [name for name, endings in ENDINGS.items() if endings])
def test_the_command_and_the_library_pick_the_format_by_its_ending(format, french, command, tmp_path):
    source = saved(tmp_path / f"a{ENDINGS[format][0].upper()}", holding(format, *TEXTS))
    assert not command("translate", FRENCH_MODEL, "--input", source, "--output", tmp_path / "b").err
    french.translate_file(source, tmp_path / "c")
    piped = (
        None if format == "docx" else command("translate", FRENCH_MODEL, "--format", format, stdin=source.read_bytes())
    )
    written = (tmp_path / "b").read_bytes()
    text = str(runs_of(written)) if format == "docx" else written.decode()
    assert (
        "dog" in text
        and text.rstrip() == (piped.out if piped else str(runs_of((tmp_path / "c").read_bytes()))).rstrip()
    )
    assert written.rstrip() == (tmp_path / "c").read_bytes().rstrip()


def test_lines_stay_the_format_of_a_corpus_and_of_flags_that_work_on_lines(command, refusal, tmp_path):
    source = saved(tmp_path / "a.json", "Il\npleut.\n")
    for flags in (["--json"], ["--n-best", 2], ["--alignment"], ["--confidences"], ["--raw"], ["--format", "Lines"]):
        assert command("translate", FRENCH_MODEL, "--input", source, *flags).out.count("\n") >= 2
    assert command("translate", FRENCH_MODEL, "--input", saved(tmp_path / "a.fr", "Il\npleut.")).out.count("\n") == 2
    assert "--json works on lines" in refusal("translate", "--input", source, "--format", "json", "--json")
    assert "choose from lines, paragraphs" in refusal("translate", "--input", source, "--format", "pdf")


@pytest.mark.parametrize(("name", "kind"), [("a.YAML", "YAML"), ("a.pdf", "PDF"), ("a.arb", "ARB"), ("a.py", ".py")])
def test_a_file_with_no_reader_is_refused_with_a_way_forward(name, kind, french, command, refusal, tmp_path):
    source = saved(tmp_path / name, b"\xff" if kind == "PDF" else "accueil: Le chien\n")
    said = refusal("translate", FRENCH_MODEL, "--input", source, "--output", tmp_path / "b")
    assert all(words in said for words in (f"no reader for {kind} files", "--format", "PO or XLIFF"))
    with pytest.raises(ValueError, match="no reader"):
        french.translate_file(source, tmp_path / "b")
    assert not (tmp_path / "b").exists()
    assert kind == "PDF" or "dog" in command("translate", FRENCH_MODEL, "--input", source, "--format", "lines").out


def test_a_file_is_never_lost_or_half_written(french, tmp_path, monkeypatch):
    source, target = saved(tmp_path / "a.md", "Il pleut."), saved(tmp_path / "b.md", "old")
    for arguments, message in [((source, target), "already exists"), ((source, source), "the input too")]:
        with pytest.raises(ValueError, match=message):
            french.translate_file(*arguments)
    monkeypatch.setattr("vanilla_transformer.documents.files.MAX_BYTES", 5)
    with pytest.raises(ValueError, match="larger than the limit"):
        french.translate_file(source, target, overwrite=True)
    assert target.read_text() == "old" and len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("name", "content", "place"),
    [
        ("a.md", "Il pleut.\n\nПривет мир", "a.md:3"),
        ("a.txt", "Il pleut.\nПривет мир", "line 2"),
        ("a.docx", docx(f"<w:p/><w:p>{run('Привет мир')}</w:p>"), "a.docx:paragraph 2"),
    ],
    ids=["markdown", "lines", "docx"],
)
def test_a_warning_has_its_place_code_and_text_and_the_last_line_counts_them(command, tmp_path, name, content, place):
    said = command(
        "translate", FRENCH_MODEL, "--input", saved(tmp_path / name, content), "--output", tmp_path / "b"
    ).err
    assert re.fullmatch(
        rf"Warning: .*{place}: The text is left .* \[unknown-letters\] 'Привет мир'\n1 warning\.\n", said
    )


def test_a_catalogue_s_syntax_is_not_translated(french, tmp_path):
    texts = ['Voir $t(maison, {"count": 2}) ici', "dd/MM/yyyy", "{n} chat{n, plural, one {} other {s}}"]
    french.translate_file(saved(tmp_path / "a.json", json.dumps(texts)), tmp_path / "b.json")
    nested, date, plural = json.loads((tmp_path / "b.json").read_text())
    assert '$t(maison, {"count": 2})' in nested and date == texts[1]
    assert plural == "{n} {n, plural, one {cat} other {cats}}"
    assert french.translate("  -q, --calme  Je suis fatigué.") == "  -q, --calme  I'm tired."


def test_styles_follow_their_words_and_libreoffice_opens_the_result(french, tmp_path):
    link = f'<w:hyperlink r:id="hyperlink">{run("voiture")}</w:hyperlink>'
    pieces = run("J'ai une "), link, run(" "), run("rouge", "b"), run(".")
    french.translate_file(saved(tmp_path / "a.docx", docx(f"<w:p>{''.join(pieces)}</w:p>")), tmp_path / "b.docx")
    runs = runs_of((tmp_path / "b.docx").read_bytes())
    assert runs.index(("red", "b")) < runs.index(("car", "", "hyperlink"))
    if not shutil.which("soffice"):
        pytest.skip("LibreOffice is not on the PATH")
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    subprocess.run(["soffice", profile, "--headless", "--convert-to", "txt", "b.docx"], cwd=tmp_path, check=True)
    assert "a red car." in (tmp_path / "b.txt").read_text("utf-8")


@pytest.mark.parametrize(
    "kept",
    [
        '<span translate="no">le <span>chat</span> noir</span>',
        "<b class='a notranslate'>le chat. Il pleut</b>",
        "<DIV Translate=NO><div>le chat</div>\nnoir</DIV>",
        "[!NOTE]",
        "[^note]",
    ],
)
def test_plain_text_keeps_what_is_marked_as_no_language(kept, french):
    translation = french.translate(f"Le chien aime {kept} et il est noir.")
    assert kept in translation and "dog" in translation and "noir." not in translation


def test_plain_text_keeps_the_label_of_a_link(french):
    assert re.search(r"\[.*book\]\[le guide\]", french.translate("Je lis [le livre][le guide]."))
    assert "book]({{ le site }}/le/guide)" in french.translate("Je lis [le livre]({{ le site }}/le/guide).")
