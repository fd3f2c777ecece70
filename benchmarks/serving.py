"""Loads `serve` with clients that send one sentence each: python -m benchmarks.serving FILE [MODEL]

The clients run on the same machine, and so take their share of its cores.
"""

import argparse
import itertools
import json
import selectors
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import median

from vanilla_transformer import Translator, bundled_model_path
from vanilla_transformer.io.lines import read_lines
from vanilla_transformer.machine.allocator import keep_freed_memory

from .common import command, table

CLIENTS, ALONE, ROUNDS, BESIDE_SECONDS = 32, 300, 5, 20


def posted(path: str, kind: str, body: bytes) -> bytes:
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: {kind}\r\nContent-Length: {len(body)}\r\n\r\n"
    return head.encode() + body


def request(fields: Mapping[str, object]) -> bytes:
    return posted("/translate", "application/json", json.dumps(fields).encode())


def long_jobs(texts: Sequence[str], source: str, target: str) -> dict[str, bytes]:
    def upload(name: str, content: str) -> bytes:
        body = f'--b\r\nContent-Disposition: form-data; name="file"; filename="{name}"\r\n\r\n{content}\r\n--b--\r\n'
        path = f"/translate_file?source={source}&target={target}"
        return posted(path, "multipart/form-data; boundary=b", body.encode())

    line, direction = " ".join(texts), {"source": source, "target": target}
    paragraphs = [f"<p>{text[:40]}" for text in texts[:2000]]
    return {
        "a file with one line of 200 KB": upload("a.txt", (line * 99)[:200_000]),
        "a Markdown file of 15 MB": upload("a.md", ("\n\n".join(texts) * 999)[:15_000_000]),
        "HTML with 2,000 paragraphs": request({**direction, "q": "".join(paragraphs), "format": "html"}),
        "a list of 2,000 pieces of HTML": request({**direction, "q": paragraphs, "format": "html"}),
        "a long text with 10 alternatives": request(
            {**direction, "q": line[:99_000], "alternatives": 10, "details": True}
        ),
    }


def longest_wait(port: int, job: bytes, short: Sequence[bytes]) -> float:
    """Of the short requests that are sent one by one, while two clients wait for the job."""
    with socket.create_connection(("127.0.0.1", port)) as one, socket.create_connection(("127.0.0.1", port)) as other:
        one.sendall(job)
        other.sendall(job)
        waits, end = [], time.perf_counter() + BESIDE_SECONDS
        for own in itertools.takewhile(lambda _: time.perf_counter() < end, itertools.cycle(short)):
            start = time.perf_counter()
            served(port, [own], 1)
            waits.append(time.perf_counter() - start)
    return max(waits)


def served(port: int, requests: Sequence[bytes], clients: int) -> list[str]:
    """Each client sends its next request when it has its answer. A library's client would use more than the server."""
    waiting, answers = iter(enumerate(requests)), {}
    with selectors.DefaultSelector() as selector:

        def send_next(client: socket.socket) -> None:
            if following := next(waiting, None):
                client.sendall(following[1])
                selector.register(client, selectors.EVENT_READ, (following[0], bytearray()))
            else:
                client.close()

        for _ in range(clients):
            send_next(socket.create_connection(("127.0.0.1", port)))
        while selector.get_map():
            for (client, _, _, (number, reply)), _ in selector.select():
                if not (data := client.recv(2**16)):
                    raise ConnectionError("The server closed a connection.")
                reply += data
                head, _, body = reply.partition(b"\r\n\r\n")
                if body and b"content-length: %d\r" % len(body) in head + b"\r":
                    answers[number] = json.loads(body)["translatedText"]
                    selector.unregister(client)
                    send_next(client)
    return [answers[number] for number in range(len(requests))]


def race(library: Callable[[], list[str]], server: Callable[[], list[str]]) -> list[float]:
    """Their median seconds, from rounds in which they take turns and must agree."""
    seconds: list[list[float]] = [[], []]
    for _ in range(ROUNDS):
        texts = []
        for own, work in zip(seconds, (library, server), strict=True):
            start = time.perf_counter()
            texts.append(work())
            own.append(time.perf_counter() - start)
        assert texts[0] == texts[1]
    return list(map(median, seconds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("model", nargs="?", default=bundled_model_path())
    arguments = parser.parse_args()
    keep_freed_memory()
    texts, translator = list(dict.fromkeys(read_lines(arguments.file))), Translator.from_pretrained(arguments.model)
    requests = [
        request(dict(zip(("source", "target", "q"), (*translator.direction(), text), strict=True))) for text in texts
    ]
    with subprocess.Popen(command("serve", arguments.model, "--port", 0), stderr=subprocess.PIPE, text=True) as server:
        try:
            port = int(server.stderr.readline().rpartition(":")[2])
            together = race(lambda: translator.translate_quietly(texts), lambda: served(port, requests, CLIENTS))
            alone = race(
                lambda: [translator.translate_quietly([own])[0] for own in texts[:ALONE]],
                lambda: served(port, requests[:ALONE], 1),
            )
            jobs = sorted(long_jobs(texts, *translator.direction()).items(), key=lambda job: len(job[1]))
            waits = [[name, f"{longest_wait(port, job, requests):.2f}"] for name, job in jobs]
        finally:
            server.kill()
    rates, times = [len(texts) / own for own in together], [1000 * own / len(texts[:ALONE]) for own in alone]
    rows = [
        [
            f"Sentences/s: all at once, or {CLIENTS} clients",
            *(f"{own:,.0f}" for own in rates),
            f"{rates[1] / rates[0]:.0%}",
        ],
        ["Milliseconds for one sentence alone", *(f"{own:.1f}" for own in times), f"{times[1] - times[0]:+.1f}"],
    ]
    print(table([arguments.file.name, "Library", "Server", "Server against library"], rows))
    print(table(["Beside two of", "A sentence's longest wait, in seconds"], waits))


if __name__ == "__main__":
    main()
