"""The kinds of model that `train --architecture` makes, and the settings of each."""

import bisect
import dataclasses
from dataclasses import dataclass, field
from typing import Any

import torch

from vanilla_transformer.errors import UserError
from vanilla_transformer.model.baseline_conv import ConvolutionalModel
from vanilla_transformer.model.baseline_rnn import RecurrentModel
from vanilla_transformer.model.modeling_vanilla import VanillaTransformerModel
from vanilla_transformer.model.translation_config import TranslationConfig
from vanilla_transformer.model.translation_model import TranslationModel

from .recipes import Recipe

_COMMON_SHAPE = ("vocab_size", "d_model", "encoder_layers", "decoder_layers")
_WIDTH_STEP = 4


@dataclass(frozen=True)
class Architecture:
    """`own_shape`, `own_dropouts` and `other_settings` name the fields of `Recipe` that not every architecture has.

    `fixed` are settings of the config that tell it from another architecture; `defaults` replace the preset's.
    `rate_factor` multiplies the fast method's learning rates.
    """

    model_class: type[TranslationModel]
    own_shape: tuple[str, ...]
    own_dropouts: tuple[str, ...] = ()
    other_settings: tuple[str, ...] = ()
    fixed: dict[str, Any] = field(default_factory=dict)
    defaults: dict[str, Any] = field(default_factory=dict)
    rate_factor: float = 1.0

    @property
    def shape(self) -> tuple[str, ...]:
        return *_COMMON_SHAPE, *self.own_shape

    @property
    def dropouts(self) -> tuple[str, ...]:
        return "dropout", *self.own_dropouts

    @property
    def _own_settings(self) -> set[str]:
        return {*self.own_shape, *self.own_dropouts, *self.other_settings}

    @property
    def foreign_settings(self) -> set[str]:
        """The fields of `Recipe` that mean nothing to it."""
        return {name for other in ARCHITECTURES.values() for name in other._own_settings} - self._own_settings

    def config(self, recipe: Recipe, **settings: Any) -> TranslationConfig:
        try:
            return self.model_class.config_class(**{**recipe.select(self.shape), **self.fixed, **settings})
        except ValueError as error:
            raise UserError(str(error)) from None

    def sized(self, recipe: Recipe, transformer: Recipe) -> Recipe:
        """Where `d_hidden` is open, it gives about as many parameters as the Transformer has."""
        if "d_hidden" not in self.own_shape or recipe.model.d_hidden:
            return recipe
        width, feed_forward = transformer.model.d_model, 2 * transformer.model.d_model * transformer.model.d_ff
        wanted = transformer.model.encoder_layers * (4 * width**2 + feed_forward)
        wanted += transformer.model.decoder_layers * (8 * width**2 + feed_forward) + recipe.model.vocab_size * width

        def parameters(d_hidden: int) -> int:
            with torch.device("meta"):
                return self.model_class(self.config(recipe, d_hidden=d_hidden)).num_parameters()

        widths = range(-(-width // 2 // _WIDTH_STEP) * _WIDTH_STEP, 8 * width + _WIDTH_STEP, _WIDTH_STEP)
        return recipe.changed(d_hidden=widths[bisect.bisect(widths[:-1], wanted, key=parameters)])


# Neither baseline normalises its layers, so one large gradient can wreck it. docs/baselines.md has the trials.
_RECURRENT = Architecture(
    RecurrentModel,
    ("d_hidden", "cell"),
    defaults={"encoder_layers": 1, "decoder_layers": 1, "clip_norm": 1.0},
    rate_factor=2.0,
)
ARCHITECTURES = {
    "transformer": Architecture(
        VanillaTransformerModel,
        (
            "d_ff",
            "num_heads",
            "d_k",
            "d_v",
            "position_encoding",
            "max_learned_positions",
            "scale_attention",
            "normalize_before",
            "activation",
        ),
        own_dropouts=("attention_dropout", "activation_dropout"),
        other_settings=("gradient_checkpointing", "compile", "varlen_attention"),
    ),
    "rnn": dataclasses.replace(_RECURRENT, fixed={"attention": False}),
    "rnn-attention": dataclasses.replace(_RECURRENT, fixed={"attention": True}),
    "conv": Architecture(
        ConvolutionalModel,
        ("d_hidden", "kernel_size", "max_learned_positions"),
        defaults={"encoder_layers": 3, "decoder_layers": 3, "max_learned_positions": 512, "clip_norm": 1.0},
        rate_factor=2.0,
    ),
}


def architecture_name(given: object, parent: Any) -> str:
    """`given` is the user's choice, or None. A `parent`, which is a model or a class, brings its own."""
    name = None if given is None else str(given).lower()
    if name is not None and name not in ARCHITECTURES:
        raise UserError(f"There is no architecture {given!r}; choose from {', '.join(ARCHITECTURES)}.")
    if parent is None:
        return name or "transformer"
    own_class, config = (
        (parent, {"attention": name != "rnn"}) if isinstance(parent, type) else (type(parent), vars(parent.config))
    )
    inherited = next(
        known
        for known, kind in ARCHITECTURES.items()
        if issubclass(own_class, kind.model_class) and kind.fixed.items() <= config.items()
    )
    if name not in (None, inherited):
        raise UserError(f"architecture is {inherited!r} in the --from model, and fine-tuning cannot change it.")
    return inherited
