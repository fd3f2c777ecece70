"""A folder, through the command: what is chosen, and what a second run does."""

import os
import subprocess
import sys

import pytest
from commands import run_command
from test_files import saved
from toys import FRENCH_MODEL

from vanilla_transformer import Translator

DOG, RAIN = "Le chien est noir.", "Il pleut."


@pytest.fixture
def arguments(tmp_path):
    return "translate", FRENCH_MODEL, "--input", tmp_path / "fr", "--output", tmp_path / "en"


def fill(folder, files):
    for name, content in files.items():
        saved(folder / name, content)


def contents(folder):
    files = (path for path in sorted(folder.rglob("*")) if path.is_file() and path.name != ".vanilla-transformer.jsonl")
    return {path.relative_to(folder).as_posix(): path.read_bytes().decode(errors="replace") for path in files}


def test_it_is_checked_whole_and_then_translated_file_by_file(command, refusal, arguments, tmp_path):
    kept = {"b/d.png": "\0", "package.json": '{"name": "maison"}', "requirements.txt": "maison==1.4", "e.yaml": "a: b"}
    fill(tmp_path / "fr", {"a.md": f"# {DOG}", "b/c.txt": f"{DOG}\r\n", ".git/e.md": "", "z.json": "[\n,", **kept})
    assert "z.json:2: " in refusal(*arguments) and not (tmp_path / "en").exists()
    (tmp_path / "fr/z.json").unlink()
    warning, counts = command(*arguments).err.splitlines()
    assert "e.yaml: It is copied" in warning and "[no-reader]" in warning
    assert counts == "Files: 4 copied, 2 translated, 1 left out as hidden or no ordinary file. 1 warning."
    assert contents(tmp_path / "en") == {"a.md": "# The dog is black.", "b/c.txt": "The dog is black.\r\n", **kept}
    assert "overlap" in refusal(*arguments[:-1], tmp_path / "fr/en") and "needs a folder" in refusal(*arguments[:-2])


@pytest.mark.parametrize(
    ("flags", "translated"),
    [
        (["--include", "*.MD"], ["a.md", "docs/old/b.md"]),
        (["--include", "./docs/", "--exclude", "old"], ["docs/c.txt"]),
        (["--include", "docs/**/*.md", "--include", "robots.txt"], ["docs/old/b.md", "robots.txt"]),
        (["--exclude", "docs/*"], ["a.md"]),
    ],
)
def test_patterns_choose_what_is_translated_and_the_rest_is_copied(command, arguments, tmp_path, flags, translated):
    fill(tmp_path / "fr", files := dict.fromkeys(["a.md", "docs/c.txt", "docs/old/b.md", "robots.txt"], DOG))
    command(*arguments, *flags)
    assert contents(tmp_path / "en") == files | dict.fromkeys(translated, "The dog is black.")


def test_a_second_run_redoes_only_what_has_changed_and_never_a_correction(command, refusal, arguments, tmp_path):
    source, target = tmp_path / "fr", tmp_path / "en"
    fill(
        source, dict.fromkeys(["changed.md", "corrected.md", "both.md", "deleted.md"], DOG) | {"same.md": "Привет мир"}
    )
    command(*arguments)
    fill(source, dict.fromkeys(["changed.md", "both.md"], RAIN))
    fill(target, mine := dict.fromkeys(["corrected.md", "both.md"], "Mine"))
    (target / "deleted.md").unlink()
    expected = {"changed.md": "It's raining.", "deleted.md": "The dog is black.", "same.md": "Привет мир", **mine}
    for flags, counts in (([], "2 translated, 1 up to date"), (["--overwrite"], "3 translated")):
        said = command(*arguments, *flags).err
        assert contents(target) == expected and all(own in said for own in [*counts.split(", "), "2 warnings"])
        assert "both.md: Its source has changed" in said and "same.md:1: " in said
    fill(source, {"new.md": DOG})
    fill(target, {"new.md": "Not written by this program"})
    assert "new.md already exists" in refusal(*arguments)


def test_a_stopped_run_goes_on_and_clears_away_its_drafts(command, arguments, tmp_path, monkeypatch):
    fill(tmp_path / "fr", {"a.md": DOG, "b.md": RAIN})
    plain = Translator.translate_units

    def stop_at_the_rain(translator, units):
        if str(units[0]) == RAIN:
            raise KeyboardInterrupt
        return plain(translator, units)

    with monkeypatch.context() as patch:
        patch.setattr(Translator, "translate_units", stop_at_the_rain)
        assert run_command(*arguments).status
    ended = int(subprocess.check_output([sys.executable, "-c", "import os; print(os.getpid())"]))
    (tmp_path / "en").rename(moved := tmp_path / "moved")
    fill(moved, {f".b.md.{ended}.partial": "It's", (live := f".b.md.{os.getppid()}.partial"): ""})
    with (moved / ".vanilla-transformer.jsonl").open("a") as journal:
        journal.write('\n{"path": "b.')
    assert "1 up to date, 1 translated" in command(*arguments[:-1], moved).err
    assert contents(moved) == {live: "", "a.md": "The dog is black.", "b.md": "It's raining."}


def test_a_new_link_from_another_file_finds_its_heading(french, tmp_path):
    fill(tmp_path / "fr", {"a.md": f"# {DOG}"})
    french.translate_file(tmp_path / "fr", tmp_path / "en")
    fill(tmp_path / "fr", {"b.md": "[ici](a.md#le-chien-est-noir)"})
    french.translate_file(tmp_path / "fr", tmp_path / "en", exclude=["b.md"])
    assert contents(tmp_path / "en")["a.md"] == '# <a id="le-chien-est-noir"></a>The dog is black.'
