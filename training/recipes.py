"""Every setting of a training run, the presets, and recipe files."""

import dataclasses
import difflib
import math
import tomllib
import typing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vanilla_transformer.errors import UserError
from vanilla_transformer.io.lines import decode, open_bytes

from .corpus.clean import Cleaning

PRECISIONS = ("auto", "fp32", "bf16", "fp16")
# Up to this update the rate ignores the budget, so a short trial can be extended as if it had never stopped.
_LONGEST_TRIAL = 100


@dataclass(frozen=True)
class Recipe:
    """The defaults are the paper's base model. docs/training.md explains each setting."""

    # The model (section 3 and Table 3)
    architecture: str = "transformer"
    vocab_size: int = 37000
    d_model: int = 512
    d_ff: int = 2048
    num_heads: int = 8
    encoder_layers: int = 6
    decoder_layers: int = 6
    d_k: int | None = None
    d_v: int | None = None
    position_encoding: str = "sinusoidal"
    max_learned_positions: int = 1024
    scale_attention: bool = True
    # The baselines
    d_hidden: int | None = None
    cell: str = "gru"
    kernel_size: int = 3
    # Regularisation (section 5.4)
    dropout: float = 0.1
    attention_dropout: float = 0.0
    activation_dropout: float = 0.0
    label_smoothing: float = 0.1
    weight_decay: float = 0.0
    token_dropout: float = 0.0
    ramp_epochs: float = 0.0
    # The corpus
    drop_empty: bool = True
    drop_duplicates: bool = True
    drop_validation_pairs: bool = True
    max_length: int = 256
    max_length_ratio: float = 4.0
    validation_pairs: int = 1000
    # Updates (sections 5.1 to 5.3)
    batch_tokens: int = 25000
    micro_batch_tokens: int = 3125
    warmup_steps: int = 4000
    peak_learning_rate: float | None = None
    decay_fraction: float = 0.0
    muon_learning_rate: float = 0.0
    adam_beta1: float = 0.9
    adam_beta2: float = 0.98
    adam_epsilon: float = 1e-9
    clip_norm: float = 0.0
    freeze_embeddings: bool = False
    seed: int = 1
    # When to stop, validate and save
    max_steps: int = 100_000
    max_minutes: float | None = None
    patience: int = 0
    log_every: int = 100
    validate_every: int = 1500
    save_every: int = 1500
    keep: int = 5
    # The finished model (section 6.1)
    moving_average: float = 0.0
    average: int = 5
    select_best: bool = False
    beam_size: int = 4
    length_penalty: float = 0.6
    # How it runs
    precision: str = "auto"
    gradient_checkpointing: bool = False
    compile: bool = False
    varlen_attention: bool = False

    def __post_init__(self) -> None:
        for name, annotation in typing.get_type_hints(Recipe).items():
            value, kinds = getattr(self, name), typing.get_args(annotation) or (annotation,)
            if type(value) not in kinds and not (type(value) is int and float in kinds):
                self._refuse(
                    name, {int: "a whole number", float: "a number", bool: "true or false"}.get(kinds[0], "text")
                )
            if type(value) in (int, float):
                if not 0 <= value < math.inf or (value == 0 and name not in _MAY_BE_ZERO):
                    self._refuse(name, "at least 0" if name in _MAY_BE_ZERO else "above 0")
                if value >= 2**63:
                    self._refuse(name, "below 2**63")
                if name in _FRACTIONS and value >= 1:
                    self._refuse(name, "below 1")
        if self.precision not in PRECISIONS:
            self._refuse("precision", f"one of {', '.join(PRECISIONS)}")
        if self.decay_fraction > 1:
            self._refuse("decay_fraction", "at most 1")
        if 0 < self.max_length_ratio < 1:
            self._refuse("max_length_ratio", "at least 1, or 0 for no limit")
        if self.varlen_attention and (self.attention_dropout or self.d_k != self.d_v):
            self._refuse("varlen_attention", "false with attention_dropout, or where d_k and d_v differ")

    def _refuse(self, name: str, rule: str) -> None:
        raise UserError(f"{name} must be {rule}, but is {getattr(self, name)!r}.")

    def rate_factor(self, step: int, time_spent: float = 0.0) -> float:
        """The share of the peak rates for an update, counted from 1. `time_spent` is a share of `max_minutes`."""
        if step <= self.warmup_steps:
            return step / self.warmup_steps
        if not self.decay_fraction:
            return (self.warmup_steps / step) ** 0.5
        if step <= _LONGEST_TRIAL:
            return 1.0
        left = 1 - max((step - 1) / self.max_steps, time_spent)
        return min(1.0, max(0.0, left) / self.decay_fraction)

    def learning_rate(self, step: int, time_spent: float = 0.0) -> float:
        """Adam's rate: by default equation 3. `peak_learning_rate` scales the whole curve."""
        peak = self.peak_learning_rate or (self.d_model * self.warmup_steps) ** -0.5
        return peak * self.rate_factor(step, time_spent)

    def regularisation_factor(self, epochs_done: float) -> float:
        """A pair that is seen for the first time cannot have been learnt by heart."""
        return min(1.0, epochs_done / self.ramp_epochs) if self.ramp_epochs else 1.0

    def select(self, names: typing.Iterable[str]) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}

    @property
    def cleaning(self) -> Cleaning:
        return Cleaning(**self.select(field.name for field in dataclasses.fields(Cleaning)))


# A run can be resumed with other values for these.
ADJUSTABLE = (
    *("max_steps", "max_minutes", "patience", "log_every", "validate_every", "save_every", "keep", "average"),
    *("select_best", "beam_size", "length_penalty", "micro_batch_tokens"),
    *("precision", "gradient_checkpointing", "compile", "varlen_attention"),
)
_FRACTIONS = {
    *("dropout", "attention_dropout", "activation_dropout", "token_dropout"),
    *("label_smoothing", "adam_beta1", "adam_beta2", "moving_average"),
}
_MAY_BE_ZERO = {
    *_FRACTIONS,
    *("max_length", "max_length_ratio", "clip_norm", "seed", "patience", "length_penalty"),
    *("weight_decay", "ramp_epochs", "decay_fraction", "muon_learning_rate"),
}

BASE = Recipe()
# The sizes, each with the paper's way to train it.
_TINY = dataclasses.replace(
    BASE,
    vocab_size=8000,
    d_model=128,
    d_ff=256,
    num_heads=4,
    encoder_layers=4,
    decoder_layers=4,
    dropout=0.15,
    batch_tokens=2000,
    micro_batch_tokens=2000,
    warmup_steps=400,
    peak_learning_rate=3e-3,
    max_steps=30_000,
    patience=10,
    log_every=50,
    validate_every=500,
    save_every=100,
    select_best=True,
)
PRESETS = {
    "tiny": _TINY,
    "small": dataclasses.replace(
        _TINY,
        vocab_size=16000,
        d_model=256,
        d_ff=1024,
        dropout=0.1,
        batch_tokens=4000,
        warmup_steps=1000,
        peak_learning_rate=1.5e-3,
        max_steps=100_000,
        validate_every=1000,
        save_every=500,
    ),
    "base": BASE,
    # The paper saved every 10 minutes: 1,500 updates of base, 600 of big.
    "big": dataclasses.replace(
        BASE, d_model=1024, d_ff=4096, num_heads=16, dropout=0.3, max_steps=300_000, save_every=600, keep=20, average=20
    ),
}
METHODS = ("fast", "paper")
_FAST_BY_DEFAULT = ("tiny", "small")
# A trained model needs gentler steps than a new one, and has less far to go.
FINE_TUNING = {
    "warmup_steps": 20,
    "peak_learning_rate": 3e-4,
    "validate_every": 100,
    "patience": 5,
    "select_best": True,
}


def preset_named(name: object) -> Recipe:
    if str(name).lower() not in PRESETS:
        raise UserError(f"There is no preset {name!r}; choose from {', '.join(PRESETS)}.")
    return PRESETS[str(name).lower()]


def is_fast(method: object, preset: object, fine_tunes: bool) -> bool:
    if method is None:
        return not fine_tunes and str(preset).lower() in _FAST_BY_DEFAULT
    if str(method).lower() not in METHODS:
        raise UserError(f"There is no method {method!r}; choose from {', '.join(METHODS)}.")
    return str(method).lower() == "fast"


def fast_settings(preset: Recipe, rate_factor: float = 1.0) -> dict[str, Any]:
    """What the fast method changes. docs/quality.md has the measurements."""
    return {
        "peak_learning_rate": preset.peak_learning_rate and rate_factor * preset.peak_learning_rate,
        "muon_learning_rate": rate_factor * 0.01 * (_TINY.d_model / preset.d_model) ** 0.5,
        "weight_decay": 0.1,
        "warmup_steps": preset.warmup_steps // 4,
        "decay_fraction": 0.7,
        "moving_average": 0.998,
        "average": 1,
        "ramp_epochs": 16,
        "beam_size": 5,
        "length_penalty": 1.2,
    }


def fitted_settings(recipe: Recipe, characters: int) -> dict[str, Any]:
    """The fast method's vocabulary and regularisation for a corpus with this many characters on both sides."""
    # 1 up to the size of Multi30k for tiny, or for any model that is as large for its corpus.
    scarcity = min(1.0, (4e6 / characters) ** 0.5 * recipe.d_model / _TINY.d_model)
    return {
        "vocab_size": min(recipe.vocab_size, max(1000, 500 * round(characters**0.5 / 200))),
        "dropout": round(max(0.1, 0.15 * scarcity), 2),
        "token_dropout": round(0.1 * scarcity, 2) if recipe.dropout else 0.0,
    }


def read_settings(path: Path) -> dict[str, Any]:
    """The settings of a TOML file, which may include `preset` and `method`."""
    with open_bytes(path) as file:
        text = decode(file.read(), path)
    try:
        table = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UserError(f"{path}: this is not valid TOML: {error}.") from None
    known = ["preset", "method", *(field.name for field in dataclasses.fields(Recipe))]
    settings = {}
    for key, value in table.items():
        name = key.lower().replace("-", "_")
        if isinstance(value, dict):
            raise UserError(f"{path}: a recipe has no sections; remove [{key}] and keep its settings.")
        if name not in known:
            nearest = difflib.get_close_matches(name, known, n=1, cutoff=0)[0]
            raise UserError(f"{path}: unknown setting {key!r}; did you mean {nearest!r}?")
        if name in settings:
            raise UserError(f"{path}: {name} is set twice.")
        settings[name] = value
    return settings
