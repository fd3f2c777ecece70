"""Every setting of a training run, in four groups, and recipe files."""

import dataclasses
import difflib
import math
import sys
import tomllib
import typing
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vanilla_transformer.errors import UserError
from vanilla_transformer.io.lines import decode, open_bytes
from vanilla_transformer.model.beam import MAX_LENGTH_PENALTY

_CHOICES = {"precision": ("auto", "fp32", "bf16", "fp16"), "select_by": ("bleu", "chrf")}
_LIMITS = {"length_penalty": MAX_LENGTH_PENALTY, "beam_size": 1000, "encoder_layers": 1000, "decoder_layers": 1000}
_LIMITS |= dict.fromkeys(("vocab_size", "d_model", "d_ff", "d_k", "d_v", "d_hidden", "max_learned_positions"), 2**20)
# Recipes that users have stored, and those in the cards of their models, may name these.
_REMOVED = ("triton_kernels",)
# Up to this update the rate ignores the budget, so a short trial can be extended as if it had never stopped.
_LONGEST_TRIAL = 100
# A number of any other type must be above 0.
Count = typing.Annotated[int, "at least 0"]
Amount = typing.Annotated[float, "at least 0"]
Fraction = typing.Annotated[float, "at least 0", "below 1"]


@dataclass(frozen=True)
class ModelSettings:
    """Section 3 and Table 3. `d_hidden`, `cell` and `kernel_size` are for the baselines."""

    architecture: str = "transformer"  # or a baseline: rnn, rnn-attention or conv
    vocab_size: int = 37000  # at most; a small corpus gives fewer tokens
    d_model: int = 512  # the width of every layer
    d_ff: int = 2048  # the inner width of the feed-forward networks
    num_heads: int = 8
    encoder_layers: int = 6
    decoder_layers: int = 6
    d_k: int | None = None  # the size of a head's keys; left out, d_model / num_heads
    d_v: int | None = None  # and that of its values
    position_encoding: str = "sinusoidal"  # or learned, or none
    max_learned_positions: int = 1024  # the longest sentence that learned positions can take
    scale_attention: bool = True  # whether to divide by sqrt(d_k)
    normalize_before: bool = False  # pre-norm: normalises each sublayer's input, and not its sum
    activation: str = "relu"  # of the feed-forward networks; or silu, or gelu
    dropout: Fraction = 0.1  # on each sublayer's output and on the embeddings
    attention_dropout: Fraction = 0.0  # on the attention weights
    activation_dropout: Fraction = 0.0  # inside the feed-forward networks
    d_hidden: int | None = None  # a baseline's width; left out, it gets as many weights as the Transformer
    cell: str = "gru"  # of a recurrent baseline; or lstm
    kernel_size: int = 3  # of the convolutional baseline


@dataclass(frozen=True)
class DataSettings:
    """Which pairs are dropped. A limit of 0 turns that check off."""

    drop_empty: bool = True  # pairs with an empty side
    drop_duplicates: bool = True  # pairs that came before, in any corpus
    drop_validation_pairs: bool = True  # pairs that are in the validation set too
    drop_noise: bool = False  # copies, other languages, cut-off and misaligned pairs; a new run turns it on
    max_length: Count = 256  # of a side, in tokens with the end token
    max_length_ratio: Amount = 4.0  # of the longer side to the shorter
    validation_pairs: int = 1000  # at most so many are held out if no validation set is given


@dataclass(frozen=True)
class OptimisationSettings:
    """Sections 5.1 to 5.4, and the fast method."""

    batch_tokens: int = 25000  # the real tokens of each side in an update, over all devices
    warmup_steps: int = 4000  # the updates over which the rate rises
    peak_learning_rate: float | None = None  # left out, that of Equation 3
    decay_fraction: Amount = 0.0  # the last share of the budget, in which the rate falls to 0
    budget_factor: Amount = 0.0  # without a budget, a run gets this times sqrt(updates in an epoch); 0 takes max_steps
    muon_learning_rate: Amount = 0.0  # for the layers' matrices; with 0, Adam takes them too
    adam_beta1: Fraction = 0.9
    adam_beta2: Fraction = 0.98
    adam_epsilon: float = 1e-9
    clip_norm: Amount = 0.0  # the largest norm of a gradient; 0 is no limit
    label_smoothing: Fraction = 0.1
    weight_decay: Amount = 0.0  # decoupled, as in AdamW
    token_dropout: Fraction = 0.0  # the share of input tokens that are blanked
    subword_dropout: Fraction = 0.0  # the chance that a token is split again (BPE-dropout)
    joined_fraction: Fraction = 0.0  # the share of updates in which pairs are joined into longer ones
    lesson_fraction: Fraction = 0.0  # made-up pairs that teach names, numbers and capitals
    borrowing_fraction: Fraction = 0.0  # made-up pairs that teach the copying of unknown words
    mark_unlike_pairs: bool = False  # marks targets that are written unlike the validation set
    ramp_epochs: Amount = 0.0  # over which all dropouts rise from 0
    moving_average: Fraction = 0.0  # the decay of an average of the weights; 0 keeps none
    sampling_temperature: float = 5.0  # evens out the shares of several directions; 1 does not
    replay_weight: Amount = 0.0  # of the penalty for leaving the --from model's predictions; more forgets less
    new_vocabulary: bool = False  # whether a --from model gets one
    freeze_embeddings: bool = False  # keeps the vectors of --embeddings as they are
    select_by: str = "bleu"  # or chrf: the score for patience and the best checkpoint
    fit_length_penalty: bool = False  # tunes the search on the validation set at the end
    seed: Count = 1  # decides the first weights, the batches and dropout


@dataclass(frozen=True)
class RunSettings:
    """When to stop, validate and save, how to finish (section 6.1) and how to run. A resumed run may change these."""

    max_steps: int = 100_000
    max_epochs: int | None = None  # sets max_steps, unless that is given and lower
    max_minutes: float | None = None  # for the whole command, added up over resumes
    patience: Count = 0  # validations without a better score; 0 never stops early
    log_every: int = 100
    validate_every: int = 1500
    save_every: int = 1500
    keep: int = 5  # checkpoints, besides the best
    average: int = 5  # the finished model is the mean of so many last checkpoints
    select_best: bool = False  # or else the best one, or the --from model, if that validates better
    parent_share: Fraction = 0.0  # of the --from model's weights in a fine-tuned one
    beam_size: int = 4  # saved with the model, as is the next
    length_penalty: Amount = 0.6
    micro_batch_tokens: int | None = None  # what a device takes at once; left out, what fits
    precision: str = "auto"  # or fp32, bf16 or fp16
    gradient_checkpointing: bool = False  # saves memory, and costs time
    compile: bool = False  # runs the layers through torch.compile
    varlen_attention: bool = False  # attends without padding, on a CUDA GPU


@dataclass(frozen=True)
class Recipe:
    """The defaults are the paper's base model. No two groups share a name, so files and flags need no group."""

    model: ModelSettings = field(default_factory=ModelSettings)
    data: DataSettings = field(default_factory=DataSettings)
    optimisation: OptimisationSettings = field(default_factory=OptimisationSettings)
    run: RunSettings = field(default_factory=RunSettings)

    def __post_init__(self) -> None:
        model, run = self.model, self.run
        for group in vars(self).values():
            for setting in dataclasses.fields(group):
                self._require(setting.name, _broken_rule(getattr(group, setting.name), setting.type))
        for name, choices in _CHOICES.items():
            self._require(name, self.flat()[name] not in choices and f"one of {', '.join(choices)}")
        for name, limit in {**_LIMITS, "decay_fraction": 1}.items():
            self._require(name, (self.flat()[name] or 0) > limit and f"at most {limit:,}")
        self._require("max_length_ratio", 0 < self.data.max_length_ratio < 1 and "at least 1, or 0 for no limit")
        if run.varlen_attention and (model.attention_dropout or model.d_k != model.d_v):
            self._require("varlen_attention", "false with attention_dropout, or where d_k and d_v differ")

    def _require(self, name: str, broken_rule: object) -> None:
        if broken_rule:
            raise UserError(f"{name} must be {broken_rule}, but is {self.flat()[name]!r}.")

    def flat(self) -> dict[str, Any]:
        return {name: value for group in vars(self).values() for name, value in vars(group).items()}

    def select(self, names: Iterable[str]) -> dict[str, Any]:
        return {name: self.flat()[name] for name in names}

    def changed(self, **settings: Any) -> "Recipe":
        groups = dict(vars(self))
        for name, value in settings.items():
            groups[_GROUP_OF[name]] = dataclasses.replace(groups[_GROUP_OF[name]], **{name: value})
        return Recipe(**groups)

    def rate_factor(self, step: int, time_spent: float = 0.0) -> float:
        """The share of the peak rates for an update, counted from 1. `time_spent` is a share of `max_minutes`."""
        warmup_steps, decay_fraction = self.optimisation.warmup_steps, self.optimisation.decay_fraction
        if step <= warmup_steps:
            return step / warmup_steps
        if not decay_fraction:
            return (warmup_steps / step) ** 0.5
        if step <= _LONGEST_TRIAL:
            return 1.0
        left = 1 - max((step - 1) / self.run.max_steps, time_spent)
        return min(1.0, max(0.0, left) / decay_fraction)

    def ramp(self, epochs_done: float) -> float:
        """The share of each dropout. A pair that is seen for the first time cannot have been learnt by heart."""
        return min(1.0, epochs_done / self.optimisation.ramp_epochs) if self.optimisation.ramp_epochs else 1.0

    def learning_rate(self, step: int, time_spent: float = 0.0) -> float:
        """Adam's rate: by default equation 3. `peak_learning_rate` scales the whole curve."""
        peak = self.optimisation.peak_learning_rate or (self.model.d_model * self.optimisation.warmup_steps) ** -0.5
        return peak * self.rate_factor(step, time_spent)


def _broken_rule(value: object, annotation: Any) -> str | None:
    rules = getattr(annotation, "__metadata__", ["above 0"])
    kinds = [kind for kind in typing.get_args(annotation) or [annotation] if isinstance(kind, type)]
    if type(value) not in kinds and not (type(value) is int and float in kinds):
        return {int: "a whole number", float: "a number", bool: "true or false"}.get(kinds[0], "text")
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    holds = {"above 0": 0 < value < math.inf, "at least 0": 0 <= value < math.inf, "below 1": value < 1}
    return next((rule for rule in rules if not holds[rule]), None if value < 2**63 else "below 2**63")


_GROUP_OF = {name: group for group, settings in vars(Recipe()).items() for name in vars(settings)}
SETTINGS = ("preset", "method", *_GROUP_OF)


def require_known(name: str, known: Iterable[str], complaint: str) -> None:
    if name not in known:
        raise UserError(f"{complaint}; did you mean {difflib.get_close_matches(name, known, n=1, cutoff=0)[0]!r}?")


def read_settings(path: Path) -> dict[str, Any]:
    """The settings of a TOML file, which may include `preset` and `method`. A group's name may head its settings."""
    with open_bytes(path) as file:
        text = decode(file.read(), path)
    try:
        table = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UserError(f"{path}: this is not valid TOML: {error}.") from None
    settings = {}
    for outer, content in table.items():
        section = outer.lower().replace("optimization", "optimisation") if isinstance(content, dict) else ""
        for key, value in content.items() if section else [(outer, content)]:
            name = key.lower().replace("-", "_")
            if name in _REMOVED:
                if value:
                    print(f"{path}: {name} no longer exists, and is ignored.", file=sys.stderr)
                continue
            require_known(name, SETTINGS, f"{path}: unknown setting {key!r}")
            if section not in ("", group := _GROUP_OF.get(name)):
                place = f"under [{group}], or " * bool(group)
                raise UserError(f"{path}: {name} does not belong under [{outer}]; put it {place}above all sections.")
            if name in settings:
                raise UserError(f"{path}: {name} is set twice.")
            settings[name] = value
    return settings
