import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from toys import word_pairs, write_tsv
from vanilla_training.settings.recipes import Recipe, read_settings

from vanilla_transformer import bundled_model_path

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    ROOT / "model_card.md",
    ROOT / "CONTRIBUTING.md",
    *sorted([*ROOT.glob("docs/*.md"), *ROOT.glob("benchmarks/*/*.md")]),
]
EXAMPLE = re.compile(r"```(python|bash)\n(.*?)```", re.DOTALL)


def name_of(page):
    return page.name


def blocks(language):
    pattern = re.compile(rf"```{language}\n(.*?)```", re.DOTALL)
    return [pytest.param(code, id=page.name) for page in PAGES for code in pattern.findall(page.read_text("utf-8"))]


@pytest.fixture(scope="module")
def example_files(tmp_path_factory, command):
    """The files that the examples name."""
    folder, pairs = tmp_path_factory.mktemp("examples"), word_pairs(50)
    (folder / "data").mkdir()
    for prefix, part in (("data/train", pairs[:40]), ("data/valid", pairs[40:45]), ("data/test", pairs[45:])):
        for language, texts in zip(("en", "de"), zip(*part, strict=True), strict=True):
            (folder / f"{prefix}.{language}").write_text("\n".join(texts), encoding="utf-8")
    shutil.copy(folder / "data/test.en", folder / "text.en")
    (folder / "data/text.de").write_text("\n".join(german for _, german in word_pairs(9, seed=1)), encoding="utf-8")
    (folder / "terms.csv").write_text("fr,en\nchien,hound\n")
    (folder / "manual").mkdir()
    for name in ("guide.md", "manual/guide.md", "letter.txt"):
        (folder / name).write_text("Le chien est\n*noir*.\n")
    (folder / "messages.pot").write_text('msgid "Le chien est noir."\nmsgstr ""\n')
    write_tsv(folder / "news.tsv", pairs[:20])
    units = (f'<tu><tuv lang="en"><seg>{en}</seg></tuv><tuv lang="de"><seg>{de}</seg></tuv></tu>' for en, de in pairs)
    (folder / "memory.tmx").write_text(f"<tmx><body>{''.join(units)}</body></tmx>", encoding="utf-8")
    return folder


def run_shell_line(line, command):
    words, stdin = shlex.split(line, comments=True), b""
    if words[0] == "echo":
        words, stdin = words[3:], words[1].encode()
    assert words[0] == "vanilla-transformer"
    return command(*words[1:], *(["--max-steps", 2] if words[1] in ("train", "distil") else []), stdin=stdin)


@pytest.mark.parametrize("page", [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))], ids=name_of)
def test_the_examples_of_a_page_run_in_order(page, example_files, tmp_path, monkeypatch, command, capsys):
    """Blocks marked `sh` are left out: they install, or need a network, GPUs or hours."""
    monkeypatch.chdir(shutil.copytree(example_files, tmp_path / "work"))
    text = page.read_text("utf-8")
    if "runs/en-de" in text and "--output runs/en-de" not in text:
        shutil.copytree(bundled_model_path(), "runs/en-de")
        config = Path("runs/en-de/config.json")
        config.write_text(json.dumps({**json.loads(config.read_text()), "source_lang": "en", "target_lang": "de"}))
    for language, code in EXAMPLE.findall(text):
        if language == "python":
            exec(code, {})
            assert capsys.readouterr().out.strip()
        else:
            for line in code.replace("\\\n", " ").splitlines():
                run_shell_line(line, command)


@pytest.mark.parametrize("code", blocks("toml"))
def test_each_recipe_example_is_read(code, tmp_path):
    (tmp_path / "recipe.toml").write_text(code)
    assert read_settings(tmp_path / "recipe.toml")


def test_every_recipe_setting_is_documented():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    assert [name for name in Recipe().flat() if f"`{name}`" not in text] == []


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]
