"""The commands as users type them, with the presets' own defaults."""

import contextlib
import io
import json
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import Any

import torch
from vanilla_training.run.logs import read_events

from vanilla_transformer.cli.main import app

from ..common import command, train_command


def _in_this_process(arguments: list[str]) -> str:
    """Gives standard output."""
    with contextlib.redirect_stdout(io.StringIO()) as out:
        app(arguments[len(command()) :], standalone_mode=False)
    return out.getvalue()


class Commands:
    """`toy` has the sizes for a rehearsal, or is empty."""

    def __init__(self, data: Path, work: Path, toy: dict[str, Any]) -> None:
        self.corpus, self.work, self.toy, self.tiny_model = data / "multi30k", work, toy, work / "tiny"

    def _train(self, output: Path, updates: int, *flags: object) -> list[str]:
        corpora = "--train", self.corpus / "train", "--valid", self.corpus / "valid"
        settings = {**self.toy, "max_steps": 8, "save_every": 2, "log_every": 2} if self.toy else {"max_steps": updates}
        return train_command(output, settings, *corpora, *flags)

    def killed_and_resumed(self) -> str:
        train = self._train(self.tiny_model, 2000)
        with subprocess.Popen(train) as process:
            while process.poll() is None and not any(self.tiny_model.glob("checkpoints/step-*[0-9]")):
                time.sleep(0.01)
            process.kill()
        saved = max(int(path.name.removeprefix("step-")) for path in self.tiny_model.glob("checkpoints/step-*[0-9]"))
        ending = _in_this_process(train).splitlines()[0]
        scores = _in_this_process(command("evaluate", self.tiny_model, "--test", self.corpus / "test2016", "--json"))
        return f"Killed after update {saved}. {ending} BLEU on test2016: {json.loads(scores)['bleu']:.2f}."

    def launched(self) -> str:
        if not (ranks := min(2, torch.cuda.device_count())):
            return "Left out: NCCL needs a GPU."
        torchrun = [
            sys.executable,
            "-m",
            "torch.distributed.run",
            "--master-addr=127.0.0.1",
            f"--nproc-per-node={ranks}",
        ]
        done = subprocess.run(
            [*torchrun, *self._train(self.work / "ranks", 100)[1:]], check=True, stdout=subprocess.PIPE
        )
        return f"Ranks with NCCL: {ranks}. {done.stdout.decode().splitlines()[1]}"

    def base(self) -> str:
        _in_this_process(self._train(self.work / "base", 400, "--preset", "base"))
        _warm_up, *events = (event for event in read_events(self.work / "base") if "tokens_per_second" in event)
        rate = median(event["tokens_per_second"] for event in events)
        return f"{rate:,.0f} target tokens/s on Multi30k, and a training loss of {events[-1]['loss']:.2f} at the end."
