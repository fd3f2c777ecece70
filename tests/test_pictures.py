from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from matplotlib.image import imread
from toys import FRENCH_MODEL

SENTENCE = "J'ai une voiture rouge."
MARKUP = "Le </script><img src=x onerror=\"document.title='run'\"> $a_$ <b>chat</b> __DATA__ &amp; <!--"


def test_the_maps_hold_the_model_s_own_weights_word_by_word(french):
    maps = french.attention("Le chat anticonstitutionnel dort.", "The cat is sleeping.")
    assert maps.encoder.keys == maps.cross.keys == ["Le", "chat", "anticonstitutionnel", "dort", ".", "</s>"]
    assert maps.decoder.queries == ["<s>", "The", "cat", "is", "sleeping", "."]
    assert maps.cross.queries == [*maps.decoder.queries[1:], "</s>"]
    for attention in (maps.encoder, maps.decoder, maps.cross):
        assert np.allclose(attention.weights.sum(3), 1, atol=1e-5)
    assert not np.triu(maps.decoder.weights, 1).any()
    batch = french.tokenizer([maps.source], text_target=[maps.translation], return_tensors="pt")
    with torch.no_grad():
        plain = torch.cat(french.model(**batch, output_attentions=True).cross_attentions)
    assert np.allclose(maps.cross.weights[:, :, 1, :2], plain[:, :, 1, :2], atol=1e-5)


def test_labels_are_whole_characters_and_words(french):
    assert french.attention("J'aime 東京 🎂, l'été.").encoder.keys == [
        "J'aime",
        "東",
        "京",
        "🎂",
        ",",
        "l'été",
        ".",
        "</s>",
    ]


def test_pictures_are_written_with_the_words_as_text(tmp_path, command, refusal):
    arguments = ["attention", FRENCH_MODEL, "--text", SENTENCE, "--output"]
    assert command(*arguments, tmp_path / "a.PNG").out == "I have a red car.\n"
    assert imread(tmp_path / "a.PNG", "png").std() > 0.05
    command(
        "attention",
        FRENCH_MODEL,
        "--text",
        MARKUP,
        "--output",
        tmp_path / "a.svg",
        "--kind",
        "encoder",
        "--layer",
        1,
        "--head",
        2,
    )
    texts = [element.text for element in ElementTree.parse(tmp_path / "a.svg").iter() if element.tag.endswith("text")]
    assert {"chat", "script", "<", "$", "layer 1, head 2"} <= set(texts)
    assert "--overwrite" in refusal(*arguments, tmp_path / "a.svg")
    assert ".html, .png or .svg" in refusal(*arguments, tmp_path / "a.pdf")
    assert "from 1 to 4" in refusal(*arguments, tmp_path / "b.png", "--head", 0)
    assert "one of encoder" in refusal(*arguments, tmp_path / "b.png", "--kind", "all")
    assert "limit for a picture" in refusal(
        "attention", FRENCH_MODEL, "--text", "chat " * 200, "--output", tmp_path / "b.png"
    )
    assert "no text" in refusal("attention", FRENCH_MODEL, "--text", " ", "--output", tmp_path / "b.png")


def words(browser, side):
    return browser.find_elements("css selector", f"#{side} .word")


def test_in_a_browser_one_picks_a_view_and_hovers_over_a_word(browser, french, tmp_path):
    from selenium.webdriver import ActionChains
    from selenium.webdriver.support.select import Select

    maps = french.attention(SENTENCE)
    maps.save(tmp_path / "page.html")
    browser.get((tmp_path / "page.html").as_uri())
    for kind, layer, head in (("cross", 2, 3), ("encoder", 1, 1), ("decoder", 3, 0)):
        for name, value in (("kind", kind), ("layer", layer), ("head", head)):
            Select(browser.find_element("id", name)).select_by_value(str(value))
        queries, keys, weights = getattr(maps, kind)
        assert [[word.text for word in words(browser, side)] for side in ("queries", "keys")] == [queries, keys]
        ActionChains(browser).move_to_element(words(browser, "keys")[0]).move_to_element(
            words(browser, "queries")[3]
        ).perform()
        row, shown = weights[layer - 1, head - 1, 3] if head else weights[layer - 1, :, 3].mean(0), np.zeros(len(keys))
        for line in browser.find_elements("css selector", "line"):
            shown[int(float(line.get_attribute("y2")) // 24)] += float(line.get_attribute("stroke-opacity"))
        assert np.allclose(shown, row, atol=0.025)
        assert browser.find_element("id", "reading").text.startswith(f"{queries[3]} looks at: {keys[row.argmax()]} ")
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0


def test_in_a_browser_it_fits_a_dark_phone_and_its_labels_fit_its_view_after_going_back(browser, french, tmp_path):
    from selenium.webdriver.support.select import Select

    maps, phone = french.attention(SENTENCE), {"width": 340, "height": 700, "deviceScaleFactor": 1, "mobile": True}
    maps.save(tmp_path / "page.html")
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    browser.execute_cdp_cmd(
        "Emulation.setEmulatedMedia", {"features": [{"name": "prefers-color-scheme", "value": "dark"}]}
    )
    try:
        browser.get((tmp_path / "page.html").as_uri())
        assert browser.execute_script("return document.documentElement.scrollWidth") == 340
        assert (
            browser.find_element("tag name", "body").value_of_css_property("background-color") == "rgba(20, 24, 30, 1)"
        )
        Select(browser.find_element("id", "kind")).select_by_value("encoder")
        browser.get("about:blank")
        browser.back()
        shown = getattr(maps, browser.find_element("id", "kind").get_property("value"))
        assert [word.text for word in words(browser, "queries")] == shown.queries
    finally:
        browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": []})


@pytest.mark.parametrize("in_notebook", [False, True])
def test_in_a_browser_markup_stays_text(browser, french, tmp_path, in_notebook):
    maps, path = french.attention(MARKUP, MARKUP), tmp_path / "page.html"
    path.write_text("<meta charset=utf-8>" + maps._repr_html_(), encoding="utf-8") if in_notebook else maps.save(path)
    browser.get(path.as_uri())
    if in_notebook:
        browser.switch_to.frame(browser.find_element("tag name", "iframe"))
    assert [browser.find_element("id", name).text for name in ("source", "translation")] == [MARKUP] * 2
    assert [word.get_attribute("textContent") for word in words(browser, "keys")] == maps.cross.keys
    assert browser.find_elements("css selector", "img, b") == []
    assert browser.execute_script("return document.title") == "Attention"
