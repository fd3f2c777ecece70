"""Reports a run's events to metrics.jsonl, TensorBoard and a progress bar."""

import contextlib
import json
import math
import sys
from pathlib import Path
from typing import Any

from accelerate.tracking import TensorBoardTracker
from tqdm.auto import tqdm

from vanilla_transformer.io.storage import naming_failures, replace_text

METRICS_FILE = "metrics.jsonl"
# A notebook's widget takes the place of a plain {bar}.
_BAR = "{percentage:3.0f}%|" + ("{bar}" if "ipykernel" in sys.modules else "{bar:20}") + "| {desc}"


def read_events(folder: Path) -> list[dict[str, Any]]:
    path = folder / METRICS_FILE
    events = []
    for line in path.read_bytes().splitlines() if path.exists() else ():
        try:
            events.append(json.loads(line))
        except ValueError:
            continue  # a killed run leaves half a line
    return events


class Logs:
    """Does nothing, as befits every process but the main one."""

    def event(self, step: int, values: dict[str, Any], message: str | None = None) -> None: ...

    def show(self, share_done: float, status: str) -> None: ...

    def close(self) -> None: ...


class MainLogs(Logs):
    def __init__(self, folder: Path, first_step: int) -> None:
        """Events after `first_step` are about to happen again, so they are forgotten."""
        self.path = folder / METRICS_FILE
        earlier = [event for event in read_events(folder) if event["step"] <= first_step and "model" not in event]
        replace_text(self.path, "".join(json.dumps(event) + "\n" for event in earlier))
        self.tracker = TensorBoardTracker("tensorboard", folder, purge_step=first_step + 1)
        with naming_failures(folder / "tensorboard"):
            self.tracker.start()
        self.bar = tqdm(total=1.0, bar_format=_BAR, disable=None, miniters=0)

    def event(self, step: int, values: dict[str, Any], message: str | None = None) -> None:
        # JSON has no NaN.
        values = {name: None if isinstance(v, float) and not math.isfinite(v) else v for name, v in values.items()}
        with naming_failures(self.path), self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"step": step, **values}) + "\n")
        self.tracker.log({name: value for name, value in values.items() if isinstance(value, int | float)}, step)
        if message:
            tqdm.write(message, file=sys.stderr)
        elif self.bar.disable and "loss" in values:  # a log file gets lines in place of the bar
            print(self.status, file=sys.stderr, flush=True)

    def show(self, share_done: float, status: str) -> None:
        self.status = status
        if not self.bar.disable:
            self.bar.set_description_str(status, refresh=False)
            self.bar.update(min(1.0, share_done) - self.bar.n)

    def close(self) -> None:
        self.bar.close()
        with contextlib.suppress(OSError):  # a full disk is being reported already
            self.tracker.finish()
