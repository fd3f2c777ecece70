"""The named recipes, and what the fast method and fine-tuning change in them."""

from typing import Any

from vanilla_transformer.errors import UserError

from .recipes import Recipe

BASE = Recipe()
# The sizes, each with the paper's way to train it.
_TINY = BASE.changed(
    vocab_size=8000,
    d_model=128,
    d_ff=256,
    num_heads=4,
    encoder_layers=4,
    decoder_layers=4,
    dropout=0.15,
    batch_tokens=2000,
    warmup_steps=400,
    peak_learning_rate=3e-3,
    max_steps=30_000,
    patience=10,
    log_every=50,
    validate_every=500,
    save_every=100,
    select_best=True,
    select_by="chrf",
)
PRESETS = {
    "tiny": _TINY,
    "small": _TINY.changed(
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
    "big": BASE.changed(
        d_model=1024, d_ff=4096, num_heads=16, dropout=0.3, max_steps=300_000, save_every=600, keep=20, average=20
    ),
}
_SMALL_CORPUS = 3e6  # characters, or about 25,000 pairs of captions
_MANY_UNKNOWN = 0.06  # of the validation set's words
METHODS = ("fast", "paper")
_FAST_BY_DEFAULT = ("tiny", "small")
NO_CLEANING: dict[str, Any] = {"drop_empty": False, "drop_duplicates": False, "drop_validation_pairs": False}
NO_CLEANING |= {"drop_noise": False, "max_length": 0, "max_length_ratio": 0.0}
# A trained model needs gentler steps than a new one, and has less far to go.
FINE_TUNING = {
    "warmup_steps": 20,
    "peak_learning_rate": 3e-4,
    "decay_fraction": 0.7,
    "budget_factor": 12,
    "ramp_epochs": 24,
    "average": 1,
    "validate_every": 100,
    "patience": 5,
    "select_best": True,
    "select_by": "chrf",
}
AGAINST_FORGETTING = {"replay_weight": 4.0, "parent_share": 0.2}
STUDENT = {"decoder_layers": 2, "beam_size": 2}
# Their defaults differ between releases, so a run that is resumed keeps the values that it began with.
REVISED = (
    *("vocab_size", "dropout", "token_dropout", "subword_dropout", "joined_fraction", "moving_average"),
    *("lesson_fraction", "new_vocabulary", "select_by", "fit_length_penalty", "mark_unlike_pairs"),
    *("borrowing_fraction", "drop_noise", "decay_fraction", "budget_factor", "ramp_epochs", "replay_weight"),
)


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
    """What the fast method changes. docs/training.md explains each."""
    return {
        "peak_learning_rate": preset.optimisation.peak_learning_rate
        and rate_factor * preset.optimisation.peak_learning_rate,
        "muon_learning_rate": rate_factor * 0.01 * (_TINY.model.d_model / preset.model.d_model) ** 0.5,
        "weight_decay": 0.1,
        "warmup_steps": preset.optimisation.warmup_steps // 4,
        "decay_fraction": 0.7,
        "budget_factor": 3000,
        "average": 1,
        "ramp_epochs": 24,
        "joined_fraction": 0.25,
        "lesson_fraction": 0.08,
        "beam_size": 5,
        "length_penalty": 1.2,
        "fit_length_penalty": True,
    }


def fitted_settings(recipe: Recipe, characters: int, unknown_share: float) -> dict[str, Any]:
    """The fast method's vocabulary and regularisation for a corpus with this many characters on both sides."""
    # 1 up to the size of Multi30k for tiny, or for any model that is as large for its corpus.
    scarcity = min(1.0, (4e6 / characters) ** 0.5 * recipe.model.d_model / _TINY.model.d_model)
    return {
        "vocab_size": min(recipe.model.vocab_size, max(1000, 500 * round(characters**0.5 / 200))),
        "dropout": round(max(0.1, 0.25 * scarcity), 2),
        "subword_dropout": 0.1 if characters < _SMALL_CORPUS else 0.0,
        "borrowing_fraction": 0.4 if characters < _SMALL_CORPUS and unknown_share > _MANY_UNKNOWN else 0.0,
        "mark_unlike_pairs": characters < _SMALL_CORPUS,
    }
