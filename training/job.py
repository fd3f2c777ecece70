"""What the `train` command was asked to do, resolved into a recipe and a first model."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from transformers import PreTrainedTokenizerBase

from vanilla_transformer.convert.any_model import in_our_format
from vanilla_transformer.errors import UserError
from vanilla_transformer.hub.loading import load_model, weights_digest
from vanilla_transformer.io.languages import closeness, require_languages
from vanilla_transformer.io.pairs import Selection
from vanilla_transformer.model.translation_model import TranslationModel

from .architectures import ARCHITECTURES, architecture_name
from .corpus.batching import Sentences
from .corpus.tokenizer import BYTE_TOKENS
from .presets import FINE_TUNING, fast_settings, fitted_settings, is_fast, preset_named
from .recipes import Recipe

_TRANSFORMER_SIZES = ("d_model", "d_ff", "encoder_layers", "decoder_layers")


@dataclass(frozen=True)
class Job:
    """`settings` are fields of `Recipe`, `preset` or `method`; `start_from` is a model to fine-tune."""

    train: Sequence[str]
    output: Path
    valid: str | None = None
    source_lang: str | None = None
    target_lang: str | None = None
    columns: tuple[str, ...] = ()
    weights: Sequence[float] = ()
    settings: dict[str, Any] = field(default_factory=dict)
    start_from: str | None = None
    embeddings: Sequence[Path] = ()


class Blueprint:
    parent: TranslationModel | None
    parent_tokenizer: PreTrainedTokenizerBase | None

    def __init__(self, job: Job) -> None:
        self.weights = list(job.weights) or [1.0] * len(job.train)
        if len(self.weights) != len(job.train) or not all(0 < weight < math.inf for weight in self.weights):
            raise UserError(f"Give one --weight above 0 for each --train corpus ({len(job.train)}), or none at all.")
        self.parent, self.parent_tokenizer = (
            load_model(in_our_format(job.start_from)) if job.start_from else (None, None)
        )
        self.parent_digest = self.parent and weights_digest(self.parent)
        self.settings = dict(job.settings)
        preset = self.settings.pop("preset", "tiny")
        self.is_fast = is_fast(self.settings.pop("method", None), preset, self.parent is not None)
        self.settings["architecture"] = architecture_name(self.settings.get("architecture"), self.parent)
        self.architecture = ARCHITECTURES[self.settings["architecture"]]
        self.ignored = sorted(self.architecture.foreign_settings & self.settings.keys())
        self.settings = {name: value for name, value in self.settings.items() if name not in self.ignored}
        # One recipe can serve all architectures: its d_ff still says how large a baseline is to be.
        sizes = {name: job.settings[name] for name in _TRANSFORMER_SIZES if name in job.settings}
        transformer = preset_named(preset).changed(**sizes)
        self.recipe = self.architecture.sized(self._recipe(preset_named(preset), self.settings), transformer)
        self.length_ceiling = self.architecture.config(self.recipe).length_ceiling
        if job.embeddings and self.parent is not None:
            raise UserError("--embeddings is for new models; the --from model has learnt its own.")
        if self.recipe.optimisation.freeze_embeddings and not job.embeddings:
            raise UserError("freeze_embeddings keeps pre-trained vectors as they are; give them with --embeddings.")
        self.parent_languages: tuple[Any, Any] = (None, None)
        if self.parent:
            self.parent_languages = self.parent.config.source_lang, self.parent.config.target_lang
        source_lang, target_lang = self.parent_languages
        languages = require_languages(job.source_lang or source_lang, job.target_lang or target_lang)
        self.selection = Selection(*languages, job.columns)

    def _recipe(self, preset: Recipe, settings: dict[str, Any]) -> Recipe:
        if self.is_fast and self.parent is not None:
            raise UserError("The fast method is for new models; leave out --method when fine-tuning with --from.")
        kind = self.architecture
        if self.parent is None:
            method = fast_settings(preset, kind.rate_factor) if self.is_fast else {}
            return preset.changed(**{**method, **kind.defaults, **settings})
        inherited = {name: getattr(self.parent.config, name) for name in (*kind.shape, *kind.dropouts)}
        for name in kind.shape:
            if settings.get(name, inherited[name]) != inherited[name]:
                raise UserError(f"{name} is {inherited[name]!r} in the --from model, and fine-tuning cannot change it.")
        return preset.changed(**{**FINE_TUNING, **kind.defaults, **inherited, **settings})

    def fit(self, characters: int) -> None:
        """Suits the recipe to a corpus of this size, in all that the user left open."""
        self.recipe = self.recipe.changed(**{**fitted_settings(self.recipe, characters), **self.settings})

    def remarks(self) -> Iterator[str]:
        """What the user may not have meant."""
        if ignored := [name for name in self.ignored if name not in _TRANSFORMER_SIZES]:
            yield f"The architecture {self.recipe.model.architecture} has no {', '.join(ignored)}; ignoring that."
        before, after = self.parent_languages, self.selection.languages
        if all(before) and not all(map(closeness, before, after)):
            yield f"The --from model translates {' to '.join(before)}; it will learn {' to '.join(after)}."

    def first_model(self, tokenizer: PreTrainedTokenizerBase, sources: Sentences) -> TranslationModel:
        recipe, kind, longest_source = self.recipe, self.architecture, int(sources.lengths.max())
        vocab = tokenizer.get_vocab()
        characters = sources.spelt_in_bytes([vocab[token] for token in BYTE_TOKENS if token in vocab])
        settings: dict[str, Any] = dict(zip(("source_lang", "target_lang"), self.selection.languages, strict=True))
        settings |= recipe.select(kind.dropouts)
        if self.parent is None:
            settings |= {"vocab_size": len(tokenizer), "longest_source": longest_source}
        else:
            earlier = self.parent.config.longest_source
            settings = {**self.parent.config.to_dict(), **settings}
            settings["longest_source"] = earlier and max(earlier, longest_source)
        settings["byte_characters"] = "".join(sorted(characters.union(settings.get("byte_characters", ""))))
        torch.manual_seed(recipe.optimisation.seed)
        model = kind.model_class(kind.config(recipe, **settings))
        if self.parent is not None:
            model.load_state_dict(self.parent.state_dict())
            for name in ("bad_words_ids", "renormalize_logits"):  # an imported model must never give its start token
                setattr(model.generation_config, name, getattr(self.parent.generation_config, name))
            self.parent = None  # its memory is needed now
        # Smoothed labels leave enough probability on ending at once for an empty translation to win a beam search.
        model.generation_config.min_length = 2
        if recipe.run.beam_size > 1:  # transformers refuses to save a length penalty without a beam
            model.generation_config.update(
                num_beams=recipe.run.beam_size, length_penalty=float(recipe.run.length_penalty)
            )
        return model
