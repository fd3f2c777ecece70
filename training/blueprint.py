"""Resolves a job into a recipe, directions and a model to start from."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

from vanilla_transformer.convert.any_model import in_our_format
from vanilla_transformer.errors import UserError
from vanilla_transformer.hub.loading import load_model, load_tokenizer, weights_digest
from vanilla_transformer.io.directions import Direction, directions_of, tags_for
from vanilla_transformer.io.languages import base_language, closeness, is_language
from vanilla_transformer.model.modeling_vanilla import VanillaTransformerModel
from vanilla_transformer.model.translation_model import TranslationModel

from .architectures import ARCHITECTURES, architecture_name
from .job import Job
from .presets import FINE_TUNING, PRESETS, STUDENT, fast_settings, fitted_settings, is_fast, preset_named

_TRANSFORMER_SIZES = ("d_model", "d_ff", "encoder_layers", "decoder_layers")
DEPTHS = ("encoder_layers", "decoder_layers")


class Blueprint:
    """`parent` gives the first weights. `begun_with` are settings of a run that is being resumed."""

    def __init__(self, job: Job, begun_with: dict[str, Any] | None = None) -> None:
        self.weights = list(job.weights) or [1.0] * len(job.train)
        if len(self.weights) != len(job.train) or not all(0 < weight < math.inf for weight in self.weights):
            raise UserError(f"Give one --weight above 0 for each --train corpus ({len(job.train)}), or none at all.")
        self.job, self.begun_with, self.settings = job, begun_with or {}, dict(job.settings)
        self.ready = job.model if isinstance(job.model, TranslationModel) else None
        self.parent, self.parent_tokenizer = self._load_parent()
        self.parent_digest = None if self.ready else self.parent and weights_digest(self.parent)
        self.known = directions_of(self.parent.config) if self.parent else [(None, None)]
        self.directions = job.directions_after(self.known)  # type: ignore[arg-type]
        if job.teacher:
            self._choose_student()
        if "length_penalty" in self.settings:
            self.settings.setdefault("fit_length_penalty", False)
        if self.settings.get("lesson_fraction") == 0:
            self.settings.setdefault("joined_fraction", 0.0)
        is_new = {"new_vocabulary": self._needs_vocabulary(), **self.begun_with, **self.settings}["new_vocabulary"]
        self.transfers = self.parent is not None and bool(is_new)
        self.fine_tunes = self.parent is not None and not self.transfers and not job.teacher
        self._choose_recipe()
        self.length_ceiling = self.architecture.config(self.recipe).length_ceiling
        if job.embeddings and self.parent is not None:
            raise UserError("--embeddings is for new models; the --from model has learnt its own.")
        if self.recipe.optimisation.freeze_embeddings and not job.embeddings:
            raise UserError("freeze_embeddings keeps pre-trained vectors as they are; give them with --embeddings.")
        self.kept_tokenizer = None if self.transfers else self.parent_tokenizer
        # A model that reads tags goes on doing so, even while it is tuned for one of its directions.
        earlier: list[Any] = self.known if self.kept_tokenizer and self.known[1:] else []
        self.model_directions: list[Direction] = list(dict.fromkeys([*earlier, *self.directions]))
        self.tags = tags_for(self.model_directions)
        if self.kept_tokenizer and (missing := set(self.tags.values()) - set(self.kept_tokenizer.get_vocab())):
            raise UserError(f"The --from model has no token {min(missing)}; these directions need new_vocabulary.")

    def _load_parent(self) -> tuple[Any, Any]:
        job, ready = self.job, self.ready
        if job.model is not None and not (
            ready or (isinstance(job.model, type) and issubclass(job.model, TranslationModel))
        ):
            raise UserError(
                f"model takes a VanillaTransformerModel or a subclass, not {job.model!r:.60}; see start_from."
            )
        if job.model is not None and job.start_from:
            raise UserError("Give model or start_from; a model that from_pretrained has loaded is fine-tuned.")
        if ready is None:
            name = job.start_from or job.teacher
            return load_model(in_our_format(name)) if name else (None, None)
        if ready.name_or_path != str(job.output):  # else this run has had it before, as when a cell is run again
            ready._origin = ready.name_or_path
        origin = getattr(ready, "_origin", ready.name_or_path)
        return (ready, load_tokenizer(origin)) if origin else (None, None)

    def _needs_vocabulary(self) -> bool:
        if self.parent is None:
            return False
        known, asked = ({base_language(one) for own in side for one in own} for side in (self.known, self.directions))
        # An imported model may name a group of languages, such as ROMANCE, that includes the one asked for.
        is_sure = all(known) and (
            self.parent_tokenizer.is_fast or all(is_language(one) and one != "mul" for one in known)
        )
        has_new_language = is_sure and not asked <= known
        tags = tags_for([*(self.known if self.known[1:] else ()), *self.directions])
        return has_new_language or not set(tags.values()) <= set(self.parent_tokenizer.get_vocab())

    def _choose_student(self) -> None:
        """A small teacher lends its shape. Where that fits, the student starts from its vocabulary and weights."""
        config, names = self.parent.config, ARCHITECTURES["transformer"].shape
        is_small = isinstance(self.parent, VanillaTransformerModel) and config.d_model <= PRESETS["small"].model.d_model
        shape = {name: getattr(config, name) for name in names} if is_small and "preset" not in self.settings else {}
        self.settings = {**shape, **STUDENT, **self.settings}
        depths_fit = shape and all(self.settings[name] <= shape[name] for name in DEPTHS)
        if not depths_fit or any(self.settings[name] != shape[name] for name in shape if name not in DEPTHS):
            self.parent = self.parent_tokenizer = None

    def _choose_recipe(self) -> None:
        settings, given = self.settings, self.parent or self.ready
        preset = preset_named(name := settings.pop("preset", "tiny"))
        self.is_fast = is_fast(settings.pop("method", None), name, self.fine_tunes)
        if self.is_fast and self.fine_tunes:
            raise UserError("The fast method is for new models; leave out --method when fine-tuning with --from.")
        settings["architecture"] = architecture_name(settings.get("architecture"), given or self.job.model)
        kind = ARCHITECTURES[settings["architecture"]]
        if isinstance(self.job.model, type):
            kind = dataclasses.replace(kind, model_class=self.job.model)
        self.architecture, self.ignored = kind, sorted(kind.foreign_settings & settings.keys())
        # One recipe can serve all architectures: its d_ff still says how large a baseline is to be.
        transformer = preset.changed(**{name: settings[name] for name in _TRANSFORMER_SIZES if name in settings})
        settings = {name: value for name, value in settings.items() if name not in self.ignored}
        inherited = {} if given is None or self.job.teacher else self._inherited(given, settings)
        shape = {name: value for name, value in (inherited | settings).items() if name == "d_model" and given}
        method = (
            FINE_TUNING
            if self.fine_tunes
            else fast_settings(preset.changed(**shape), kind.rate_factor)
            if self.is_fast
            else {}
        )
        self.settings = {**self.begun_with, **settings}
        if self.ready:  # its modules were built with them
            self.settings |= {name: inherited[name] for name in kind.dropouts}
        chosen = {**method, **kind.defaults, **inherited, "new_vocabulary": self.transfers, **self.settings}
        self.recipe = kind.sized(preset.changed(**chosen), transformer)

    def _inherited(self, model: TranslationModel, settings: dict[str, Any]) -> dict[str, Any]:
        kind, owner = self.architecture, "the model" if self.ready else "the --from model"
        inherited = {name: getattr(model.config, name) for name in (*kind.shape, *kind.dropouts)}
        for name in inherited if self.ready else kind.shape:
            is_open = name == "vocab_size" and not self.fine_tunes
            if settings.get(name, inherited[name]) != inherited[name] and not is_open:
                raise UserError(f"{name} is {inherited[name]!r} in {owner}, and fine-tuning cannot change it.")
        if self.transfers:
            del inherited["vocab_size"]
        return inherited

    def fit(self, characters: int) -> None:
        """Suits the recipe to a corpus of this size, in all that the user left open."""
        self.recipe = self.recipe.changed(**{**fitted_settings(self.recipe, characters), **self.settings})

    def remarks(self) -> Iterator[str]:
        """What the user may not have meant."""
        if ignored := [name for name in self.ignored if name not in _TRANSFORMER_SIZES]:
            yield f"The architecture {self.recipe.model.architecture} has no {', '.join(ignored)}; ignoring that."
        is_known = [any(all(map(closeness, own, asked)) for own in self.known if all(own)) for asked in self.directions]
        if all(self.known[0]) and not all(is_known):
            before, after = (", ".join(" to ".join(own) for own in side) for side in (self.known, self.directions))  # type: ignore[arg-type]
            means = ", with a new vocabulary" * self.transfers
            yield f"The --from model translates {before}; it will learn {after}{means}."
