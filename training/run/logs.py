"""Reports a run's events to metrics.jsonl, TensorBoard, Accelerate's other trackers and a progress bar."""

import contextlib
import json
import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from accelerate.tracking import LOGGER_TYPE_TO_CLASS, GeneralTracker, TensorBoardTracker, get_available_trackers
from tqdm.auto import tqdm

from vanilla_transformer.errors import UserError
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


def require_trackers(wanted: Sequence[str | GeneralTracker]) -> None:
    for name in wanted:
        if isinstance(name, str) and name not in map(str, get_available_trackers()):
            known = f"choose from {', '.join(LOGGER_TYPE_TO_CLASS)}"
            raise UserError(f"--report-to {name}: {f'pip install {name}' if name in LOGGER_TYPE_TO_CLASS else known}.")


def _tracker(wanted: str | GeneralTracker, folder: Path) -> GeneralTracker:
    if not isinstance(wanted, str):
        return wanted
    kind = LOGGER_TYPE_TO_CLASS[wanted]
    return kind(folder.resolve().name, folder) if kind.requires_logging_directory else kind(folder.resolve().name)


class Logs:
    """Does nothing, as befits every process but the main one."""

    def event(self, step: int, values: dict[str, Any], message: str | None = None) -> None: ...

    def say(self, message: str) -> None: ...

    def show(self, share_done: float, status: str) -> None: ...

    def close(self) -> None: ...


class MainLogs(Logs):
    def __init__(
        self, folder: Path, first_step: int, trackers: Sequence[str | GeneralTracker], settings: dict[str, Any]
    ) -> None:
        """Events after `first_step` are about to happen again, so they are forgotten."""
        self.path = folder / METRICS_FILE
        earlier = [event for event in read_events(folder) if first_step and event["step"] <= first_step]
        earlier = [event for event in earlier if "model" not in event]
        replace_text(self.path, "".join(json.dumps(event) + "\n" for event in earlier))
        self.tracker = TensorBoardTracker("tensorboard", folder, purge_step=first_step + 1)
        with naming_failures(folder / "tensorboard"):
            self.tracker.start()
        self.others = [_tracker(wanted, folder) for wanted in trackers if wanted != "tensorboard"]
        for tracker in self.others:
            tracker.start()
            tracker.store_init_configuration(settings)
        self.bar = tqdm(total=1.0, bar_format=_BAR, disable=None, miniters=0)

    def event(self, step: int, values: dict[str, Any], message: str | None = None) -> None:
        # JSON has no NaN.
        values = {name: None if isinstance(v, float) and not math.isfinite(v) else v for name, v in values.items()}
        with naming_failures(self.path), self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"step": step, **values}) + "\n")
        for tracker in (self.tracker, *self.others):
            tracker.log({name: value for name, value in values.items() if isinstance(value, int | float)}, step=step)
        if message:
            self.say(message)
        elif self.bar.disable and "loss" in values:  # a log file gets lines in place of the bar
            print(self.status, file=sys.stderr, flush=True)

    def say(self, message: str) -> None:
        tqdm.write(message, file=sys.stderr)

    def show(self, share_done: float, status: str) -> None:
        self.status = status
        if not self.bar.disable:
            self.bar.set_description_str(status, refresh=False)
            self.bar.update(min(1.0, share_done) - self.bar.n)

    def close(self) -> None:
        self.bar.close()
        with contextlib.suppress(OSError):  # a full disk is being reported already
            for tracker in (self.tracker, *self.others):
                tracker.finish()
