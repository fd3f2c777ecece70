"""Starts the server as users do, on a free port of the loopback address."""

import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

import requests
from processes import COMMAND

KEY, FRENCH = "clé 1", {"source": "fr", "target": "en"}
TEXTS = ["Le chien est noir.", "J'ai une voiture rouge. Il pleut.", ""]
GERMAN_MODEL = Path(__file__).parents[2] / "benchmarks" / "multi30k-en-de"
ORIGIN = "https://tool.example"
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
