"""The server as users start it, on a free port of the loopback address."""

import asyncio
import http.client
import json
import re
import signal
import socket
import subprocess
import threading
import urllib.parse
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
import requests
from libretranslatepy import LibreTranslateAPI
from processes import COMMAND, only_on_linux
from sample_documents import holding
from starlette.requests import Request
from toys import FRENCH_MODEL

from vanilla_transformer.server.api import Api
from vanilla_transformer.server.app import application
from vanilla_transformer.server.batching import Batcher, Way
from vanilla_transformer.server.directions import Directions
from vanilla_transformer.text.inline import Unit
from vanilla_transformer.text.results import Wanted

KEY, FRENCH = "clé 1", {"source": "fr", "target": "en"}
TEXTS = ["Le chien est noir.", "J'ai une voiture rouge. Il pleut.", ""]
GERMAN_MODEL = Path(__file__).parents[1] / "benchmarks" / "multi30k-en-de"
session = requests.Session()
session.trust_env = False


@contextmanager
def serving(*arguments):
    with subprocess.Popen([COMMAND, "serve", *arguments, "--port", "0"], stderr=subprocess.PIPE, text=True) as process:
        try:
            line = next(line for line in process.stderr if line.startswith(("Serving", "Error")))
            yield process, re.search(r"http://127\.0\.0\.1:\d+", line)[0]
        finally:
            process.kill()


@pytest.fixture(scope="module")
def address():
    with serving(FRENCH_MODEL, GERMAN_MODEL, "--api-key", KEY) as (_, address):
        yield address


@pytest.fixture(scope="module")
def post(address):
    def send(path="translate", status=200, how="json", files=None, **fields):
        fields = {**FRENCH, "api_key": KEY, **fields}
        response = session.post(f"{address}/{path}", files=files, **{"data" if files else how: fields})
        assert response.status_code == status, response.text
        return response.json() if status == 200 else response.json()["error"]

    return send


def test_a_client_of_libretranslate_works(address, french, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    client = LibreTranslateAPI(address, KEY)
    assert client.translate(TEXTS[0], "fr", "en") == french.translate(TEXTS[0])
    assert "Hund" in client.translate("A dog runs.", "en-GB", "de")
    assert client.detect("Ein Hund läuft über die Wiese.")[0]["language"] == "de"
    assert [tuple(own.values()) for own in client.languages()] == [
        ("fr", "French", ["en"]), ("en", "English", ["de"]), ("de", "German", [])
    ]  # fmt: skip


@pytest.mark.parametrize("how", ["json", "data", "params"])
def test_a_string_or_a_list_in_any_form(post, french, how):
    assert post(q=TEXTS[1], how=how) == {"translatedText": french.translate(TEXTS[1])}
    assert post(q=TEXTS, how=how) == {"translatedText": french.translate(TEXTS)}
    reply, (result,) = post(q=TEXTS[1], how=how, alternatives=2), french.translate_with_details(TEXTS[1:2], n_best=3)
    assert [reply["translatedText"], *reply["alternatives"]] == [one.text for one in result.translations]


def test_html_detection_and_warnings(post):
    page = post(
        q=['<p title="Le chien">Le <b>chien</b>\nest noir.<script>le chien</script>'], format="html", source="auto"
    )
    assert re.fullmatch(
        r'<p title=".*dog">The <b>dog</b> is black\.<script>le chien</script>', page["translatedText"][0]
    )
    assert (
        page["detectedLanguage"][0]["language"] == post(q="Oui", source="auto")["detectedLanguage"]["language"] == "fr"
    )
    english = "This text is in English already, and so it should come back without any change."
    assert post(q=english, source="auto")["translatedText"] == english
    assert "left as it is" in post(q="Привет мир")["warnings"][0]


@pytest.mark.parametrize("name", ["a.md", "C:\\a b.DOCX"])
def test_a_file_comes_back_as_the_library_translates_it(post, french, name, tmp_path):
    format = "markdown" if name == "a.md" else "docx"
    content = holding(format, *TEXTS[:2], "Merci.")
    (tmp_path / "a").write_bytes(content := content if format == "docx" else content.encode())
    french.translate_file(tmp_path / "a", tmp_path / "b", format=format)
    response = session.get(url := post("translate_file", files={"file": (name, content)})["translatedFileUrl"])
    assert response.content == (tmp_path / "b").read_bytes() and "attachment" in response.headers["content-disposition"]
    assert session.get(url + "x").status_code == 404


@pytest.mark.parametrize(
    ("status", "fields", "message"),
    [
        (403, {"q": "a", "api_key": None}, "needs an API key"),
        (403, {"q": "a", "api_key": "clé 2", "path": "detect"}, "Invalid API key"),
        (400, {}, "q: Field required"),
        (400, {"q": ["a", 1]}, "q: "),
        (400, {"q": "a", "alternatives": 11}, "alternatives: "),
        (400, {"q": "a", "format": "pdf"}, "format: "),
        (400, {"q": [], "target": "de"}, "fr to de is not supported; this server has fr:en, en:de"),
        (400, {"path": "translate_file", "files": {"file": ("a.json", "{\n1")}}, "a.json:2: "),
        (400, {"path": "translate_file", "files": {"file": ("a.pdf", "")}}, ".docx"),
        (400, {"path": "translate_file", "file": "a.md"}, "uploaded"),
        (413, {"q": ["a" * 60_000] * 2}, "100,000 characters"),
        (413, {"q": "a" * 6000, "alternatives": 1}, "5,000 characters"),
    ],
)
def test_a_refusal_has_its_status_and_cause(post, status, fields, message):
    assert message in post(status=status, **fields)


def test_a_body_that_is_broken_or_too_large(address):
    headers = {"Content-Type": "application/json"}
    for body, status in (
        (b"{", 400),
        (b"[]", 400),
        (b"[" * 10**5, 400),
        (b"\xff", 400),
        (iter([b" " * 2**20] * 3), 413),
    ):
        assert session.post(f"{address}/translate", body, headers=headers).status_code == status
    connection = http.client.HTTPConnection(urllib.parse.urlsplit(address).netloc)
    connection.request("POST", "/translate_file", headers={"Content-Length": 10**10})
    assert connection.getresponse().status == 413  # without waiting for the body


def test_a_form_may_leave_its_accents_unescaped_as_curl_does(address, french):
    body, headers = (
        f"q=Il a été malade.&source=fr&target=en&api_key={KEY}",
        {"Content-Type": "application/x-www-form-urlencoded"},
    )
    reply = session.post(f"{address}/translate", body.encode(), headers=headers).json()
    assert reply == {"translatedText": french.translate("Il a été malade.")}


def test_it_describes_itself(address):
    assert session.get(f"{address}/health").json() == {"status": "ok"}
    paths, page = session.get(f"{address}/openapi.json").json()["paths"], session.get(f"{address}/docs").text
    assert {"/translate", "/translate_file", "/detect", "/languages", "/health"} <= set(paths)
    assert all(path in page for path in paths) and "translatedFileUrl" in page


def test_clients_at_once_get_their_own_translations(post, french):
    texts = [f"J'ai {number} chiens." for number in range(20, 84)]
    with ThreadPoolExecutor(8) as pool:
        assert [reply["translatedText"] for reply in pool.map(lambda q: post(q=q), texts)] == french.translate(texts)


class Held:
    """A translator that waits to be let go, and fails on one text."""

    def __init__(self, translator):
        self.translator, self.go, self.batches = translator, threading.Event(), []

    def translate_units(self, units, wanted):
        self.batches.append(texts := list(map(str, units)))
        assert self.go.wait(60)
        if "secret" in texts:
            raise RuntimeError("secret")
        return self.translator.translate_units(units, wanted)


def test_requests_share_a_batch_and_a_bad_one_fails_alone(french):
    async def ask():
        tasks = []
        for text in ["Oui.", "Non.", *texts]:
            tasks.append(asyncio.create_task(batcher.translate(Way(held, Wanted()), [Unit(text)])))
            await asyncio.sleep(0)
            while len(held.batches) < min(2, len(tasks)):  # until both threads are busy
                await asyncio.sleep(0.001)
        held.go.set()
        return (await asyncio.gather(*tasks, return_exceptions=True))[2:]

    batcher, held, texts = Batcher(), Held(french), [TEXTS[0], "secret", TEXTS[1]]
    first, failure, last = asyncio.run(ask())
    assert texts[:2] in [batch[:2] for batch in held.batches] and isinstance(failure, RuntimeError)
    assert [str(first[0].renderings[0].unit), str(last[0].renderings[0].unit)] == french.translate(TEXTS[:2])


def test_a_full_queue_is_refused_at_once_and_a_failure_logs_no_text(french, caplog):
    directions = Directions([("french", french)])
    directions.translators["fr", "en"] = held = Held(french)
    handle = application(Api(directions, None)).routes[0].endpoint

    async def status(q):
        async def receive():
            return {"type": "http.request", "body": body}

        body = json.dumps({**FRENCH, "q": q}).encode()
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        return (await handle(Request({"type": "http", "headers": headers, "query_string": b""}, receive))).status_code

    async def ask():
        waiting = asyncio.gather(*(status("Oui.") for _ in range(1000)))
        await asyncio.sleep(0)
        refused = await status("Oui.")
        held.go.set()
        return refused, set(await waiting), await status("secret"), await status("Oui.")

    assert asyncio.run(ask()) == (429, {200}, 500, 200)
    assert "RuntimeError" in caplog.text and "secret" not in caplog.text


@only_on_linux
def test_the_bundled_model_logs_no_text_and_sigterm_finishes_what_was_accepted():
    with serving("--beam-size", "2") as (process, address):
        assert session.post(f"{address}/translate", params={**FRENCH, "q": "Un secret.", "alternatives": 3}).ok
        body = json.dumps({**FRENCH, "q": [f"J'ai {number} chiens." for number in range(20, 320)]}).encode()
        with socket.create_connection(("127.0.0.1", urllib.parse.urlsplit(address).port)) as client:
            headers = b"Host: a\r\nContent-Type: application/json\r\nExpect: 100-continue\r\nContent-Length: %d" % len(
                body
            )
            client.sendall(b"POST /translate HTTP/1.1\r\n" + headers + b"\r\n\r\n")
            assert b"100 Continue" in client.recv(100)
            process.send_signal(signal.SIGTERM)
            client.sendall(body)
            (response := http.client.HTTPResponse(client)).begin()
            assert len(json.load(response)["translatedText"]) == 300
        assert process.wait(60) == 0 and process.stderr.read() == ""


def test_it_refuses_to_start_with_a_clear_cause(refusal):
    assert "second model for fr:en" in refusal("serve", FRENCH_MODEL, FRENCH_MODEL)
    assert "is empty" in refusal("serve", "--api-key", "")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Cannot listen" in refusal("serve", FRENCH_MODEL, "--port", taken.getsockname()[1])


def test_the_page_in_a_browser(address, browser, french, tmp_path):
    from selenium.webdriver import ActionChains, Keys
    from selenium.webdriver.support.wait import WebDriverWait

    def texts(selector):
        return browser.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector
        )

    def wait_for(selector, text):
        WebDriverWait(browser, 30, 0.02).until(lambda _: text in " ".join(texts(selector)))

    browser.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)})
    browser.get(address)
    wait_for("#direction", "French → English")
    source, key, translation = (browser.find_element("id", name) for name in ("source", "key", "translation"))
    source.send_keys("J'ai une voiture rouge.")
    wait_for("#error", "needs an API key")
    key.send_keys(KEY)
    wait_for("#translation", french.translate("J'ai une voiture rouge."))
    assert len(texts("#alternatives li")) == 3 and texts("#error") == [""] and not texts("#translation .doubtful")
    ActionChains(browser).move_to_element(browser.find_elements("css selector", "#words span")[3]).perform()
    assert texts(".linked") == ["rouge.", "red", *texts(".linked")[2:]]
    translation.send_keys(Keys.RIGHT * 9, Keys.LEFT)
    assert texts(".linked") == ["rouge.", "red"]

    source.send_keys(" L'insuffisance respiratoire s'aggrave. <img src=x onerror=alert(1)> " + "a " * 150)
    wait_for("#warnings", "in 2 pieces")
    assert texts("#translation .doubtful") and not texts("main img") and "<img src=x" in translation.text
    browser.execute_cdp_cmd(
        "Emulation.setDeviceMetricsOverride", {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": True}
    )
    assert (
        browser.execute_script("return document.documentElement.scrollWidth") == 360
        and source.rect["y"] < translation.rect["y"]
    )
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})

    browser.find_element("id", "direction").send_keys(Keys.DOWN)
    browser.execute_script(
        "const dataTransfer = new DataTransfer(); dataTransfer.items.add(new File(['# A dog runs.'], 'a.md'));"
        "document.body.dispatchEvent(new DragEvent('drop', {dataTransfer, bubbles: true}))"
    )
    WebDriverWait(browser, 30, 0.02).until(lambda _: (tmp_path / "a.de.md").exists())
    assert (tmp_path / "a.de.md").read_text().startswith("# Ein Hund")
    loaded = browser.execute_script("return performance.getEntriesByType('resource').map(e => e.name)")
    assert all(name.startswith(address) for name in loaded)
    assert [entry for entry in browser.get_log("browser") if "403" not in entry["message"]] == []
