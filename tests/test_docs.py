import dataclasses
import re
from pathlib import Path

import pytest
from vanilla_training.recipes import Recipe, read_settings

from vanilla_transformer import bundled_model_path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "model_card.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language):
    pattern = re.compile(rf"```{language}\n(.*?)```", re.DOTALL)
    return [pytest.param(code, id=page.name) for page in PAGES for code in pattern.findall(page.read_text("utf-8"))]


@pytest.mark.parametrize("code", blocks("python"))
def test_each_python_example_runs_and_prints(code, tmp_path, monkeypatch, command, capsys):
    monkeypatch.chdir(tmp_path)
    if "en-de-ct2" in code:
        pytest.importorskip("ctranslate2")
        command("export", bundled_model_path(), "--to", "ctranslate2", "--output", "en-de-ct2")
    exec(code, {})
    assert capsys.readouterr().out.strip()


@pytest.mark.parametrize("code", blocks("toml"))
def test_each_recipe_example_is_read(code, tmp_path):
    (tmp_path / "recipe.toml").write_text(code)
    assert read_settings(tmp_path / "recipe.toml")


def test_every_recipe_setting_is_documented():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    assert [field.name for field in dataclasses.fields(Recipe) if f"`{field.name}`" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]
