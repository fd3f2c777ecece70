"""Checkpoints: each is a loadable model, with the state needed to resume."""

import dataclasses
import hashlib
import json
import re
import shutil
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from vanilla_transformer.errors import UserError
from vanilla_transformer.io.storage import PARTIAL, new_folder, remove_folder
from vanilla_transformer.model.translation_model import share_weights

from ..settings.recipes import Recipe

FORMAT_VERSION = 2
PARENT = 0  # the step of the checkpoint that holds the --from model. No run resumes from it
_STATE, _OPTIMIZER, _WEIGHTS = "state.json", "optimizer.safetensors", "model.safetensors"


@dataclass
class Progress:
    """Where a run stands. `position` is (epoch, update within it); `scheduled` lists the regular saves.

    `cooldown_from` is the step at which patience ran out. The rate then falls to 0 before the run ends.
    """

    step: int = 0
    position: tuple[int, int] = (0, 0)
    seconds: float = 0.0
    best_step: int | None = None
    best_score: float | None = None
    best_loss: float | None = None
    stale_validations: int = 0
    cooldown_from: int | None = None
    scheduled: list[int] = field(default_factory=list)

    def latest(self, count: int) -> list[int]:
        """The last `count` checkpoints. A save made to stop counts only while it is the newest."""
        return sorted({*self.scheduled, self.step})[-count:]


def require_known_format(state: dict, path: Path) -> None:
    if state["format_version"] > FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {state['format_version']}, and this release reads up to "
            f"{FORMAT_VERSION}; upgrade vanilla-transformer."
        )


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@torch.no_grad()
def copy_weights(weights: dict[str, Tensor], model: PreTrainedModel) -> None:
    """A checkpoint names a tied matrix only once, which a strict `load_state_dict` would refuse."""
    own = model.state_dict()
    for name, tensor in weights.items():
        own[name].copy_(tensor)


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, step: int) -> Path:
        return self.folder / f"step-{step}"

    def steps(self) -> list[int]:
        matches = (re.fullmatch(r"step-([1-9]\d*)", path.name) for path in self.folder.glob("step-*"))
        return sorted(int(match[1]) for match in matches if match)

    def save(
        self,
        model: PreTrainedModel,
        tokenizer: PreTrainedTokenizerBase,
        optimizer_state: dict[str, Tensor],
        progress: Progress,
        recipe: Recipe,
    ) -> None:
        with new_folder(self.path(progress.step)) as draft:
            model.save_pretrained(draft)
            tokenizer.save_pretrained(draft)
            save_file({name: tensor.cpu() for name, tensor in optimizer_state.items()}, draft / _OPTIMIZER)
            share_weights(draft)
            state = {
                "format_version": FORMAT_VERSION,
                "progress": dataclasses.asdict(progress),
                "recipe": recipe.flat(),
                "sha256": {path.name: _checksum(path) for path in sorted(draft.iterdir()) if path.suffix != ".py"},
            }
            (draft / _STATE).write_text(json.dumps(state, indent=1))

    def save_parent(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, recipe: Recipe) -> None:
        shutil.rmtree(self.path(PARENT), ignore_errors=True)  # that of a run that stopped before its first checkpoint
        self.save(model, tokenizer, {}, Progress(), recipe)

    def keep_only(self, steps: Collection[int | None]) -> None:
        for step in self.steps():
            if step not in steps:
                remove_folder(self.path(step))

    def fault(self, step: int) -> str | None:
        """What is wrong with a checkpoint, if anything."""
        try:
            for name, checksum in self._state(step)["sha256"].items():
                if _checksum(self.path(step) / name) != checksum:
                    return f"{name} is not as it was written"
            self.progress(step)
        except UserError:
            raise
        except FileNotFoundError as error:
            return f"{Path(error.filename).name} is missing"
        except (ValueError, KeyError, TypeError, AttributeError):
            return f"{_STATE} cannot be read"
        return None

    def newest_whole(self, say: Callable[[str], None]) -> int | None:
        """The step to resume from. Damaged checkpoints after it are set aside, and unfinished ones removed."""
        for path in self.folder.glob(f"step-*{PARTIAL}"):
            say(f"Removing {path}, which was left incomplete.")
            shutil.rmtree(path)
        faults = {}
        for step in reversed(self.steps()):
            if fault := self.fault(step):
                faults[self.path(step)] = fault
                continue
            for path, fault in faults.items():
                aside = path.with_name(f"{path.name}.damaged-{len(list(self.folder.glob(f'{path.name}.*'))) + 1}")
                say(f"{path} is damaged: {fault}. It is now {path.rename(aside).name}.")
            return step
        if faults:
            listed = "; ".join(f"{path.name}: {fault}" for path, fault in faults.items())
            raise UserError(
                f"Every checkpoint in {self.folder} is damaged ({listed}). Restore one, or start elsewhere."
            )
        return None

    def _state(self, step: int) -> dict:
        state = json.loads((self.path(step) / _STATE).read_bytes())
        require_known_format(state, self.path(step))
        return state

    def progress(self, step: int) -> Progress:
        fields = self._state(step)["progress"]
        if "best_bleu" in fields:  # version 1, which always chose by BLEU
            fields["best_score"] = fields.pop("best_bleu")
        return Progress(**{**fields, "position": tuple(fields["position"])})

    def optimizer_state(self, step: int) -> dict[str, Tensor]:
        return load_file(self.path(step) / _OPTIMIZER)

    def mean_weights(self, steps: Sequence[int]) -> dict[str, Tensor]:
        """Section 6.1: the parameters' mean over several checkpoints."""
        total = {name: tensor.clone() for name, tensor in load_file(self.path(steps[0]) / _WEIGHTS).items()}
        for step in steps[1:]:
            for name, tensor in load_file(self.path(step) / _WEIGHTS).items():
                total[name] += tensor
        return {name: tensor.copy_(tensor / len(steps)) for name, tensor in total.items()}
