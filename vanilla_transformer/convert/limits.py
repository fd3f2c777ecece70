"""The settings that neither Marian nor CTranslate2 can express."""

from ..errors import UserError
from ..model.configuration_vanilla import VanillaTransformerConfig


def require_standard_heads(config: VanillaTransformerConfig, target: str) -> None:
    for name, size in (("d_k", config.key_size), ("d_v", config.value_size)):
        if size * config.num_heads != config.d_model:
            raise UserError(f"{target} cannot express {name} = {size}: its heads have the size d_model / num_heads.")


def require_setting(config: VanillaTransformerConfig, name: str, value: object, target: str) -> None:
    if getattr(config, name) != value:
        raise UserError(f"{target} cannot express {name} = {getattr(config, name)!r}, only {value!r}.")
