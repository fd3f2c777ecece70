"""The work that comes before a run's own training: the time that it took, and how far it has got."""

import json
import time
from pathlib import Path
from typing import Any

from vanilla_transformer.io.storage import replace_text

from .checkpoints import FORMAT_VERSION, require_known_format
from .ranks import Ranks


class Stages:
    """`seconds` have gone into the stages, and nothing since `started`, a `time.monotonic()`, is counted yet."""

    def __init__(self, folder: Path, ranks: Ranks, started: float) -> None:
        self.folder, self.ranks, self.started = folder, ranks, started
        self.facts = ranks.on_main(self._read)

    def _read(self) -> dict[str, Any]:
        path = self.folder / "stages.json"
        facts = json.loads(path.read_bytes()) if path.exists() else {"format_version": FORMAT_VERSION, "seconds": 0.0}
        require_known_format(facts, path)
        return facts

    @property
    def seconds(self) -> float:
        return self.facts["seconds"]

    def note(self, key: str, fact: Any, seconds: float | None = None) -> None:
        """Stores a fact with the time: `seconds` in all, or else what has passed since the last note is added."""
        now = time.monotonic()

        def write() -> dict[str, Any]:
            known = self.facts | {key: fact, "seconds": seconds or self.seconds + now - self.started}
            replace_text(self.folder / "stages.json", json.dumps(known, indent=1))
            return known

        self.facts, self.started = self.ranks.on_main(write), now
