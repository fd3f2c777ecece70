"""Runs contestants in turn, round after round, so that a busy spell of the machine hits all alike."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Result = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Contestant:
    name: str
    function: str
    options: dict[str, Any] = field(default_factory=dict)
    python: str = sys.executable


class Worker:
    def __init__(self, contestant: Contestant, workload: Path, threads: int) -> None:
        self.name = contestant.name
        arguments = [f"benchmarks.{contestant.function}", str(workload), json.dumps(contestant.options)]
        self.process = subprocess.Popen(
            [contestant.python, "-m", "benchmarks.worker", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,  # so that any process of its own, such as a browser, ends with it
            env={**os.environ, "OMP_NUM_THREADS": str(threads), "HF_HUB_DISABLE_PROGRESS_BARS": "1"},
        )

    def answer(self) -> dict[str, Any]:
        line = self.process.stdout.readline()
        if not line:
            raise RuntimeError(f"{self.name} failed; its error is above.")
        return json.loads(line)

    def run(self, batches: list[Any]) -> dict[str, Any]:
        print(json.dumps(batches), file=self.process.stdin, flush=True)
        return self.answer()


@contextmanager
def started(contestants: list[Contestant], workload: dict[str, Any], folder: Path) -> Iterator[list[Worker]]:
    path = folder / "workload.json"
    path.write_text(json.dumps(workload))
    workers = [Worker(contestant, path, workload["threads"]) for contestant in contestants]
    try:
        for worker in workers:
            worker.answer()
        yield workers
    finally:
        for worker in workers:
            os.killpg(worker.process.pid, signal.SIGKILL)
            worker.process.wait()


def race(rounds_of: dict[Worker, list[list[Any]]]) -> dict[str, list[dict[str, Any]]]:
    """Each worker's answers. The first round is a warm-up, and is left out."""
    answers: dict[str, list[dict[str, Any]]] = {worker.name: [] for worker in rounds_of}
    for number in range(len(next(iter(rounds_of.values())))):
        for worker in list(rounds_of)[:: -1 if number % 2 else 1]:
            answer = worker.run(rounds_of[worker][number])
            answers[worker.name] += [answer] if number else []
    return answers


def summarised(answers: list[dict[str, Any]], amounts: Sequence[float]) -> dict[str, Any]:
    rates = [amount / answer["seconds"] for amount, answer in zip(amounts, answers, strict=True)]
    return {"rates": rates, "peak_gb": answers[-1]["peak_gb"]}
