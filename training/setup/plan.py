"""Resolves a job into a recipe."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

from vanilla_transformer.errors import UserError

from ..settings.architectures import ARCHITECTURES, architecture_name
from ..settings.job import Job
from ..settings.presets import AGAINST_FORGETTING, FINE_TUNING, fast_settings, fitted_settings, is_fast, preset_named
from ..settings.recipes import Recipe
from .starting_point import Parent, StartingPoint

_TRANSFORMER_SIZES = ("d_model", "d_ff", "encoder_layers", "decoder_layers")


class Plan:
    """`begun_with` are settings of a run that is being resumed. Those and the user's own are the fixed `settings`.

    `parent` takes the place of the job's `start_from`.
    """

    def __init__(self, job: Job, begun_with: dict[str, Any] | None = None, parent: Parent | None = None) -> None:
        self.weights = list(job.weights) or [1.0] * len(job.train)
        if len(self.weights) != len(job.train) or not all(0 < weight < math.inf for weight in self.weights):
            raise UserError(f"Give one --weight above 0 for each --train corpus ({len(job.train)}), or none at all.")
        begun_with = begun_with or {}
        self.job, self.start = job, StartingPoint(job, (begun_with | job.settings).get("new_vocabulary"), parent)
        start, given = self.start, self.start.student | job.settings
        preset = preset_named(preset_name := given.pop("preset", "tiny"))
        self.is_fast = is_fast(given.pop("method", None), preset_name, start.fine_tunes)
        if self.is_fast and start.fine_tunes:
            raise UserError("The fast method is for new models; leave out --method when fine-tuning with --from.")
        given["architecture"] = architecture_name(given.get("architecture"), start.parent or job.model)
        self.architecture = ARCHITECTURES[given["architecture"]]
        if isinstance(job.model, type):
            self.architecture = dataclasses.replace(self.architecture, model_class=job.model)
        self.ignored = sorted(self.architecture.foreign_settings & given.keys())
        # One recipe can serve all architectures: its d_ff still says how large a baseline is to be.
        transformer = preset.changed(**{name: given[name] for name in _TRANSFORMER_SIZES if name in given})
        given = {name: value for name, value in given.items() if name not in self.ignored}
        self.settings = begun_with | _implied(given) | given
        self.recipe = self.architecture.sized(self._recipe(preset, self._inherited(given)), transformer)
        self.length_ceiling = self.architecture.config(self.recipe).length_ceiling
        if job.embeddings and start.parent is not None:
            raise UserError("--embeddings is for new models; the --from model has learnt its own.")
        if self.recipe.optimisation.replay_weight and not start.fine_tunes:
            raise UserError("replay_weight keeps what a --from model knows; it is only for fine-tuning.")
        if self.recipe.optimisation.freeze_embeddings and not job.embeddings:
            raise UserError("freeze_embeddings keeps pre-trained vectors as they are; give them with --embeddings.")

    def _inherited(self, given: dict[str, Any]) -> dict[str, Any]:
        """The settings that a model brings with it."""
        start, kind = self.start, self.architecture
        if (model := start.parent or start.ready) is None:
            return {}
        if start.student:  # its shape is among the settings already
            return {"d_model": model.config.d_model}
        inherited = {name: getattr(model.config, name) for name in (*kind.shape, *kind.dropouts)}
        # An object's modules were built with its dropout.
        for name in inherited if start.ready else kind.shape:
            if given.get(name, inherited[name]) != inherited[name] and (name != "vocab_size" or start.fine_tunes):
                owner = "the model" if start.ready else "the --from model"
                raise UserError(f"{name} is {inherited[name]!r} in {owner}, and fine-tuning cannot change it.")
        if start.ready:
            self.settings |= {name: inherited[name] for name in kind.dropouts}
        if start.transfers:
            del inherited["vocab_size"]
        return inherited

    def _recipe(self, preset: Recipe, inherited: dict[str, Any]) -> Recipe:
        kind, method = self.architecture, FINE_TUNING if self.start.fine_tunes else {}
        if self.start.fine_tunes and not self.start.remark():  # of another direction, there is nothing to keep
            method = {**method, **AGAINST_FORGETTING}
        if self.is_fast:
            method = fast_settings(preset.changed(**inherited), kind.rate_factor)
        defaults = {"drop_noise": True, **method, **kind.defaults, **inherited, "new_vocabulary": self.start.transfers}
        return preset.changed(**defaults | self.settings)

    def fit(self, characters: int, unknown_share: float = 0.0) -> None:
        """Suits the recipe to a corpus of this size, in all that the user left open."""
        self.recipe = self.recipe.changed(
            **{**fitted_settings(self.recipe, characters, unknown_share), **self.settings}
        )

    def remarks(self) -> Iterator[str]:
        """What the user may not have meant."""
        if ignored := [name for name in self.ignored if name not in _TRANSFORMER_SIZES]:
            yield f"The architecture {self.recipe.model.architecture} has no {', '.join(ignored)}; ignoring that."
        if remark := self.start.remark():
            yield remark


def _implied(given: dict[str, Any]) -> dict[str, Any]:
    implied: dict[str, Any] = {"fit_length_penalty": False} if "length_penalty" in given else {}
    return implied | ({"joined_fraction": 0.0, "borrowing_fraction": 0.0} if given.get("lesson_fraction") == 0 else {})
