"""Who waits for whom, and what happens when a client or the server goes away."""

import asyncio
import http.client
import json
import signal
import socket
import threading
import urllib.parse

import pytest
from processes import only_on_linux
from serving import FRENCH, TEXTS, serving, session
from starlette.requests import Request

from vanilla_transformer.server.api import Api
from vanilla_transformer.server.app import Gate, application
from vanilla_transformer.server.batching import Batcher, Way
from vanilla_transformer.server.directions import Directions
from vanilla_transformer.text.core import Core
from vanilla_transformer.text.inline import Unit
from vanilla_transformer.text.results import Wanted

LONG = " ".join(f"J'ai {number} chiens." for number in range(20, 2000))


class Held:
    """Makes each batch wait until it is let go, unless it says "Vite." One with "secret" in it fails."""

    def __init__(self, monkeypatch):
        self.go, self.batches, plain = threading.Event(), [], Core.translate_sentences

        def translate(core, sentences, wanted):
            self.batches.append(texts := [str(sentence.unit) for sentence in sentences])
            assert texts == ["Vite."] or self.go.wait(60)
            if "secret" in texts:
                raise RuntimeError("secret")
            return plain(core, sentences, wanted)

        monkeypatch.setattr(Core, "translate_sentences", translate)

    async def until(self, batches):
        while len(self.batches) < batches:
            await asyncio.sleep(0.001)


@pytest.fixture(scope="module")
def directions(french):
    return Directions([("french", french)])


@pytest.fixture
def ask(directions):
    """Sends a request to a server without a socket. Its client goes when `gone` is set."""
    handle = application(Api(directions, None), Gate(None)).routes[0].endpoint

    async def status(q, gone=None, stalls=False, **fields):
        async def receive():
            if messages:
                return messages.pop()
            await (gone or asyncio.Event()).wait()
            return {"type": "http.disconnect"}

        body = json.dumps({**FRENCH, "q": q, **fields}).encode()
        messages = [{"type": "http.request", "body": body, "more_body": stalls}]
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        return (await handle(Request({"type": "http", "headers": headers, "query_string": b""}, receive))).status_code

    return status


def test_requests_share_a_batch_and_a_bad_one_fails_alone(french, monkeypatch):
    async def ask():
        tasks = []
        for text in ["Oui.", "Non.", *texts]:
            tasks.append(asyncio.create_task(batcher.translate(Way(french, Wanted()), [Unit(text)], is_short=True)))
            await asyncio.sleep(0)
            await held.until(min(2, len(tasks)))  # so that both threads are busy
        held.go.set()
        return (await asyncio.gather(*tasks, return_exceptions=True))[2:]

    batcher, held, texts = Batcher(), Held(monkeypatch), [TEXTS[0], "secret", "Il pleut."]
    first, failure, last = asyncio.run(ask())
    assert texts[:2] in [batch[:2] for batch in held.batches] and isinstance(failure, RuntimeError)
    assert [str(own[0][1][0].renderings[0].unit) for own in (first, last)] == french.translate(texts[::2])


def test_a_full_queue_is_refused_at_once_and_a_failure_logs_no_text(ask, caplog, monkeypatch):
    async def run():
        waiting = asyncio.gather(*(ask("Oui.") for _ in range(1000)))
        await asyncio.sleep(0)
        refused = await ask("Oui.")
        held.go.set()
        return refused, set(await waiting), await ask("secret"), await ask("Oui.")

    held = Held(monkeypatch)
    assert asyncio.run(run()) == (429, {200}, 500, 200)
    assert "RuntimeError" in caplog.text and "secret" not in caplog.text


@pytest.mark.parametrize("fields", [{"q": LONG}, {"q": [f"<p>{n} chats</p>" for n in range(2000)], "format": "html"}])
def test_a_short_request_passes_long_ones_and_those_are_dropped_when_their_clients_go(ask, monkeypatch, fields):
    async def run():
        gone = asyncio.Event()
        long = asyncio.gather(*(ask(gone=gone, **fields) for _ in range(3)))
        await held.until(1)
        short = await ask("Vite.")
        gone.set()
        await long
        held.go.set()
        return short, await ask("Il pleut. " * 200)  # it comes after all that is left of the others

    held = Held(monkeypatch)
    assert asyncio.run(run()) == (200, 200) and len(held.batches) == 3


def test_a_body_that_stalls_is_given_up(ask, monkeypatch):
    monkeypatch.setattr("vanilla_transformer.server.app._STALL_SECONDS", 0.01)
    assert asyncio.run(ask("Oui.", stalls=True)) == 408


def begun(address, path, kind, body):
    """A connection whose request the server has accepted, though it has not had the body yet."""
    client = socket.create_connection(("127.0.0.1", urllib.parse.urlsplit(address).port))
    head = f"POST {path} HTTP/1.1\r\nHost: {address[7:]}\r\nContent-Type: {kind}\r\nContent-Length: {len(body)}\r\n"
    client.sendall(head.encode() + b"Expect: 100-continue\r\n\r\n")
    assert b"100 Continue" in client.recv(100)
    return client


def answer(client):
    with client:
        (response := http.client.HTTPResponse(client)).begin()
        return response.status, json.load(response)


@only_on_linux
def test_sigterm_finishes_what_was_accepted_and_waits_until_a_file_is_fetched():
    body = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.md"\r\n\r\n# Le chien\r\n--b--\r\n'
    with serving("--beam-size", "2") as (process, address):
        assert session.post(f"{address}/translate", params={**FRENCH, "q": "Un secret.", "alternatives": 3}).ok
        client = begun(address, "/translate_file?source=fr&target=en", "multipart/form-data; boundary=b", body)
        process.send_signal(signal.SIGTERM)
        while session.get(f"{address}/health").ok:
            pass
        assert session.post(f"{address}/translate", {**FRENCH, "q": "Oui."}).status_code == 503
        client.sendall(body)
        assert "dog" in session.get(answer(client)[1]["translatedFileUrl"]).text
        assert process.wait(60) == 0 and process.stderr.read() == ""


@only_on_linux
def test_a_second_signal_ends_the_waiting_and_tells_the_client():
    with serving() as (process, address):
        client = begun(address, "/translate", "application/json", b"{}")
        process.send_signal(signal.SIGTERM)
        while session.get(f"{address}/health").ok:
            pass
        process.send_signal(signal.SIGINT)
        assert answer(client)[0] == 503 and process.wait(60) == 0
