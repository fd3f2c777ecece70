"""The server as users start it, on a free port of the loopback address."""

import http.client
import json
import re
import shutil
import socket
import urllib.parse
from concurrent.futures import ThreadPoolExecutor

import pytest
from libretranslatepy import LibreTranslateAPI
from sample_documents import holding
from serving import FRENCH, GERMAN_MODEL, KEY, ORIGIN, TEXTS, serving, session
from toys import FRENCH_MODEL

from vanilla_transformer import Translator
from vanilla_transformer.server.directions import Directions


@pytest.fixture(scope="module")
def address():
    with serving(FRENCH_MODEL, GERMAN_MODEL, "--api-key", KEY, "--allow-origin", ORIGIN) as (_, address):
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
        (400, {"q": "Der Hund ist schwarz.", "source": "auto"}, "seems to be in German"),
        (400, {"q": [*TEXTS, "Der Hund läuft über die Wiese."], "source": "auto"}, "seems to be in German"),
        (400, {"path": "translate_file", "files": {"file": ("a.yaml", "")}}, "no reader for YAML"),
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


def test_what_libretranslate_s_clients_send(post, french):
    reply = post(q=TEXTS[0], how="data", source="AUTO", format="", alternatives="")
    assert (reply["translatedText"], reply["detectedLanguage"]["language"]) == (french.translate(TEXTS[0]), "fr")
    assert post("detect", q=TEXTS)[0]["language"] == "fr"
    assert post("detect", q="El perro es negro y muy grande.")[0]["language"] == "es"
    assert len(post(q="Il pleut. " * 600, alternatives=1)["alternatives"]) == 1


def test_each_text_of_a_list_is_translated_from_its_own_language(post, french):
    texts = ["Le chien de ma voisine est noir et très grand.", "This text is in English already, and it stays so."]
    assert post(q=texts, source="auto")["translatedText"] == [french.translate(texts[0]), texts[1]]


def test_details_come_sentence_by_sentence_and_join_to_the_whole(post, french):
    text = "- J'ai une voiture rouge.  Il pleut.\n"
    reply = post(q=text, details=True, alternatives=2)
    segments, (whole,) = reply["details"]["segments"], french.translate_with_details([text], alignment=True)
    assert "".join(own["source"] for own in segments) == text
    assert "".join(own["options"][0]["text"] for own in segments) == reply["translatedText"] == french.translate(text)
    assert [len(own["options"]) for own in segments if own["isSentence"]] == [3, 3]
    assert list(map(tuple, reply["details"]["alignment"])) == whole.translations[0].alignment
    assert [own is None for own in reply["details"]["confidences"]] == [True] + [False] * 7


def test_only_its_own_page_and_those_of_the_named_origins_may_call_it(address):
    fields, asking = {**FRENCH, "q": "Oui.", "api_key": KEY}, {"Access-Control-Request-Method": "POST"}
    for origin, status in ((address, 200), (ORIGIN, 200), ("https://other.example", 403), ("null", 403)):
        response = session.post(f"{address}/translate", fields, headers={"Origin": origin})
        assert response.status_code == status
        assert response.headers.get("access-control-allow-origin") == (origin if origin == ORIGIN else None)
    for origin, is_allowed in ((ORIGIN, True), ("https://other.example", False)):
        headers = {"Origin": origin, "Access-Control-Request-Headers": "content-type", **asking}
        assert session.options(f"{address}/translate", headers=headers).ok == is_allowed


def test_languages_get_their_usual_codes(tmp_path):
    config = shutil.copytree(FRENCH_MODEL, tmp_path / "model") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"source_lang": "fra", "target_lang": "por_BR"}))
    directions = Directions([("model", Translator.from_pretrained(config.parent))])
    assert directions.languages == ["fr", "pt-BR"] and directions.find("fra", "pt") == [("fr", "pt-BR")]


def test_it_refuses_to_start_with_a_clear_cause(refusal):
    assert "second model for fr:en" in refusal("serve", FRENCH_MODEL, FRENCH_MODEL)
    assert "a scheme and a host" in refusal("serve", "--allow-origin", "example.org")
    assert "is empty" in refusal("serve", "--api-key", "")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Cannot listen" in refusal("serve", FRENCH_MODEL, "--port", taken.getsockname()[1])
