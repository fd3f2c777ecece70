"""The output folder of a run: who may write there, and whether a command continues the run in it."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from vanilla_transformer.errors import UserError
from vanilla_transformer.hub.loading import load_model
from vanilla_transformer.hub.own_code import code_checksum
from vanilla_transformer.io.storage import PARTIAL, replace_text, scratch_folder, sync

from ..settings.presets import REVISED
from ..settings.recipes import Recipe
from ..setup.starting_point import Parent
from .checkpoints import FORMAT_VERSION, Checkpoints, require_known_format

_MARKER, _LOCK = "run.json", ".lock"
MODEL_CODE = "the model's code"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoints, self.stages = Checkpoints(path / "checkpoints"), path / "stages"

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Refuses a folder that holds something else or that another run is using."""
        if self.path.exists() and not self.path.is_dir():
            raise UserError(f"{self.path} is a file; --output takes a folder.")
        is_new = not self.path.exists()
        if not is_new and not self.is_a_run() and self._contents():
            raise UserError(
                f"{self.path} already holds {min(self._contents())}, and is not a training run. "
                "Choose a new or empty folder with --output."
            )
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / _LOCK).acquire(blocking=False)
        except Timeout:
            raise UserError(f"Another run is using {self.path}. Wait for it, or choose another --output.") from None
        try:
            with lock:
                yield
        finally:
            if is_new and not self._contents():  # bad input leaves nothing behind
                with contextlib.suppress(OSError):
                    (self.path / _LOCK).unlink(missing_ok=True)
                    self.path.rmdir()

    def _contents(self) -> set[str]:
        names = {path.name for path in self.path.iterdir() if not path.match(f"*{_MARKER}*{PARTIAL}")}
        return names - {_LOCK, ".DS_Store"}

    def _marker(self) -> dict[str, Any]:
        """Empty if the folder is not a run."""
        try:
            marker = json.loads((self.path / _MARKER).read_bytes())
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return {}
        if not (isinstance(marker, dict) and "vanilla_transformer_run" in marker):
            return {}
        require_known_format(marker, self.path)
        return marker

    def _identity(self) -> dict[str, Any] | None:
        return self._marker().get("vanilla_transformer_run")

    def in_place_of(self, start_from: str | None) -> Parent | None:
        """A checkpoint has all that a run took from its --from model, which may since have changed or gone.

        None unless the command names the model that the run began with. An older run has no record of that name.
        """
        marker = self._marker()
        identity = marker.get("vanilla_transformer_run") or {}
        digest = identity.get("the --from model")
        is_same_code = identity.get(MODEL_CODE) == code_checksum(None)
        if not (start_from and digest and is_same_code) or marker.get("start_from", start_from) != start_from:
            return None
        for step in reversed(self.checkpoints.steps()):
            if not self.checkpoints.fault(step):
                return Parent(*load_model(self.checkpoints.path(step)), digest)
        return None

    def is_a_run(self) -> bool:
        return self._identity() is not None

    def _has_saved(self) -> bool:
        return bool(self.checkpoints.steps()) or any(
            path.name in ("state.json", "stages.json") for path in self.stages.rglob("*")
        )

    def begun_with(self) -> dict[str, Any]:
        """The run's own values of the revised settings. One that came after it began had, in effect, its default."""
        stored = self._identity() if self._has_saved() else None
        return {name: stored.get(name, Recipe().flat()[name]) for name in REVISED} if stored else {}

    def require_same_run(self, identity: dict[str, Any]) -> None:
        """`identity` is all that decides the weights. A run that has saved nothing yet may start anew."""
        if not self.checkpoints.steps() and (self.path / "config.json").exists():
            raise UserError(
                f"{self.path} holds a finished model but no checkpoint to resume from. "
                f"To train it further, use --from {self.path} with a new --output."
            )
        if not self._has_saved():
            return
        # An older run has no record of its code, nor of the settings that came after it.
        stored, defaults = self._identity(), Recipe().flat() | {MODEL_CODE: identity[MODEL_CODE]}
        earlier = {name: stored.get(name, defaults.get(name)) for name in identity} if stored else {}
        changes = [
            f"{name} has changed" if name.startswith("the ") else f"{name} was {before!r} and is now {identity[name]!r}"
            for name, before in earlier.items()
            if before != identity[name]
        ]
        if changes:
            raise UserError(
                f"Cannot resume the run in {self.path}: {'; '.join(changes)}. "
                "Repeat its command, or choose another --output."
            )

    def record(self, identity: dict[str, Any], start_from: str | None) -> None:
        marker = {"format_version": FORMAT_VERSION, "start_from": start_from, "vanilla_transformer_run": identity}
        replace_text(self.path / _MARKER, json.dumps(marker, indent=1))

    def publish(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> None:
        """No file is ever half written, and config.json, which makes the folder a model, comes last."""
        with scratch_folder(self.path / f"model{PARTIAL}") as draft:
            model.save_pretrained(draft)
            tokenizer.save_pretrained(draft)
            for file in sorted(draft.iterdir(), key=lambda file: file.name == "config.json"):
                sync(file)
                file.replace(self.path / file.name)
