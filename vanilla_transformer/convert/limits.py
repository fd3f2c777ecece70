"""The models and settings that another runtime cannot express."""

from ..edits import architecture_is_edited
from ..errors import UserError
from ..model.configuration_vanilla import VanillaTransformerConfig
from ..model.modeling_vanilla import VanillaTransformerModel
from ..model.translation_model import TranslationModel


def plain_transformer(model: TranslationModel, name: str, target: str) -> VanillaTransformerModel:
    """Gives the model back, if it computes what an export would."""
    if architecture_is_edited():
        raise UserError(
            f"{target} has the released Transformer built in, and would ignore your edit of the model's code."
        )
    if model.config.model_type != VanillaTransformerConfig.model_type:
        raise UserError(f"{name} is a recurrent or convolutional baseline; {target} takes only a Transformer.")
    if type(model) is not VanillaTransformerModel:
        raise UserError(f"{name} is a {type(model).__name__}, whose own code {target} would ignore.")
    return model


def require_standard_heads(config: VanillaTransformerConfig, target: str) -> None:
    for name, size in (("d_k", config.key_size), ("d_v", config.value_size)):
        if size * config.num_heads != config.d_model:
            raise UserError(f"{target} cannot express {name} = {size}: its heads have the size d_model / num_heads.")


def require_setting(config: VanillaTransformerConfig, name: str, value: object, target: str) -> None:
    if getattr(config, name) != value:
        raise UserError(f"{target} cannot express {name} = {getattr(config, name)!r}, only {value!r}.")
