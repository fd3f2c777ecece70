"""The server's page, in a real browser."""

import pytest
from serving import GERMAN_MODEL, KEY, serving
from toys import FRENCH_MODEL

PHONE = {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": True}
CAR = "J'ai une voiture rouge."


@pytest.fixture(scope="module")
def address():
    with serving(FRENCH_MODEL, GERMAN_MODEL, "--api-key", KEY) as (_, address):
        yield address


class Page:
    def __init__(self, browser):
        self.browser, self.run = browser, browser.execute_script

    def __getitem__(self, selector):
        return self.browser.find_elements("css selector", selector)

    def texts(self, selector):
        return self.run("return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector)

    def wait(self, condition):
        from selenium.webdriver.support.wait import WebDriverWait

        WebDriverWait(self.browser, 30, 0.02).until(lambda _: condition())

    def wait_for(self, selector, text):
        self.wait(lambda: text in " ".join(self.texts(selector)))

    def enter(self, text, field="source"):
        script = "const box = document.getElementById(arguments[0]); box.value = arguments[1]; box.oninput()"
        self.run(script, field, text)

    def translate(self, text):
        self.enter(text)
        self.wait(self["#copy"][0].is_enabled)

    def copied(self):
        self.run("navigator.clipboard.writeText = async text => { window.copied = text }")
        self["#copy"][0].click()
        self.wait_for("#status", "Copied")
        return self.run("return window.copied")

    def is_in_view(self, selector):
        script = "const box = document.querySelector(arguments[0]).getBoundingClientRect();"
        return self.run(script + "return box.height > 0 && box.top >= 0 && box.bottom <= innerHeight + 1", selector)

    def drop(self, files):
        self.run(
            "const dataTransfer = new DataTransfer();"
            "for (const [name, text] of Object.entries(arguments[0])) dataTransfer.items.add(new File([text], name));"
            "document.body.dispatchEvent(new DragEvent('drop', {dataTransfer, bubbles: true}))",
            files,
        )


@pytest.fixture
def page(browser, address):
    page = Page(browser)
    browser.get(address)
    page.wait_for("#direction", "French → English")
    page.enter(KEY, "key")
    yield page
    page.run("sessionStorage.clear()")
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def test_a_sentence_is_chosen_and_an_alternative_picked_by_mouse_and_by_keyboard(page, french, address):
    from selenium.webdriver import ActionChains, Keys

    page.translate(f"Il pleut. {CAR} <img src=x onerror=alert(1)>")
    rain, car = french.translate(["Il pleut.", CAR])
    assert page.texts(".sentence") == [rain, car] and not page["main img"]
    page[".sentence"][1].click()
    ActionChains(page.browser).move_to_element(page["#words span"][3]).perform()
    assert sorted(page.texts(".linked")) == ["red", "rouge."] and page.texts("#words") == [CAR]
    options = page.texts("#options label")
    page["#options label"][2].click()
    assert page.copied() == f"{rain} {options[2]} <img src=x onerror=alert(1)>" and options[0] == car

    page[".sentence"][0].send_keys(Keys.ENTER)
    ActionChains(page.browser).send_keys(Keys.RIGHT, Keys.RIGHT).perform()
    assert sorted(page.texts(".linked")) == ["pleut.", "raining."]
    second = page.texts("#options label")[1]
    ActionChains(page.browser).send_keys(Keys.TAB, Keys.TAB, Keys.DOWN, Keys.ESCAPE).perform()
    assert page.texts(".sentence") == [second, options[2]] and not page["#panel"][0].is_displayed()
    loaded = page.run("return performance.getEntriesByType('resource').map(e => e.name)")
    assert all(name.startswith(address) for name in loaded) and page.browser.get_log("browser") == []


def test_a_long_text_on_a_phone_keeps_its_marks_and_shows_errors_in_view(page):
    page.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", PHONE)
    text = "\n\n".join(f"Mon oncle a {n} chiens dans sa maison. L'insuffisance s'aggrave." for n in range(20, 110))
    page.translate(text + "\n\nLe " + "a " * 150 + "fin.")
    assert len(text) > 5000 and len(page[".sentence"]) > 180 and page["#translation .doubtful"]
    assert page.run("return document.documentElement.scrollWidth") == 360
    page.run("arguments[0].scrollIntoView({block: 'center'})", warned := page[".warned"][-1])
    touch = page.run("const box = arguments[0].getClientRects()[0]; return {x: box.x + 4, y: box.y + 8}", warned)
    for kind, points in (("touchStart", [touch]), ("touchEnd", [])):
        page.browser.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    page.wait_for("#warnings", "pieces")

    page.run("window.fetch = async () => new Response('<html>Bad gateway</html>', {status: 502})")
    page.enter(text + "\n\nIl pleut.")
    page.wait_for("#status", "status 502")
    assert (
        page.is_in_view("#status") and page.texts(".waiting") == ["Il pleut.\n"] and not page["#copy"][0].is_enabled()
    )


def test_a_server_that_hangs_or_wants_a_key_is_reported_and_no_old_translation_stays(page):
    page.translate(CAR)
    page.enter("", "key")
    page.enter("Il pleut.")
    page.wait_for("#status", "needs an API key")
    page.run(
        "const timeout = AbortSignal.timeout; AbortSignal.timeout = () => timeout.call(AbortSignal, 20);"
        "window.fetch = (_, {signal}) => new Promise((_, fail) => signal.onabort = fail)"
    )
    page["#retry"][0].click()
    page.wait_for("#status", "does not answer")
    assert not page[".sentence"]


def test_the_lines_of_a_mail_are_joined_but_those_of_a_list_are_not(page, french):
    lines = ["> Quand je suis arrivé à la maison hier soir, ma mère préparait", "> le dîner.", "", "du pain", "du lait"]
    page.translate("\n".join(lines))
    assert page.copied() == french.translate("\n".join([lines[0] + lines[1][1:], *lines[2:]]))


def test_the_direction_and_the_text_survive_a_reload_and_going_back(page, address):
    page["#direction option"][1].click()
    page.translate("A dog runs.")
    for step in (page.browser.refresh, lambda: (page.browser.get(f"{address}/docs"), page.browser.back())):
        step()
        page.wait_for("#direction option:checked", "English → German")
        assert page["#source"][0].get_property("value") == "A dog runs."


def test_each_file_has_its_own_outcome_in_the_direction_that_it_was_sent_in(page, tmp_path):
    page.browser.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)})
    page.drop({"a.json": "{", "b.pdf": "", "c.md": "# Le chien est noir.\n\nПривет мир"})
    page["#direction option"][1].click()
    page.wait(lambda: (tmp_path / "c.en.md").exists() and len(page["#files .error"]) == 2)
    assert (tmp_path / "c.en.md").read_text("utf-8").startswith("# The dog is black.")
    first, second, third = page.texts("#files > li")
    assert "a.json:1:" in first and "no reader for PDF" in second and "c.md:3:" in third and page.is_in_view("#files")


def test_a_sentence_shows_its_matches_in_the_memory_as_text(browser, tmp_path):
    (tmp_path / "memory.tsv").write_text(f"fr\ten\n{CAR}\tI own a <i>red</i> motor.\n", encoding="utf-8")
    with serving(FRENCH_MODEL, "--memory", tmp_path / "memory.tsv") as (_, address):
        browser.get(address)
        page = Page(browser)
        page.wait(lambda: page["#direction option"])
        page.translate(f"{CAR} J'ai une voiture bleue. Merci.")
        for sentence, shown in zip(page[".sentence"], (["Exact"], ["80%"], []), strict=True):
            sentence.click()
            assert page.texts("#matches b") == shown and page["#memory"][0].is_displayed() == bool(shown)
            assert not page["#matches i"]
