from pathlib import Path
from typing import Annotated

import typer

from ..edits import architecture_is_edited
from ..errors import UserError
from ..io.storage import filling
from .options import require_unused


def export(
    model: Annotated[str, typer.Argument(help="A folder or a Hub id.")],
    to: Annotated[str, typer.Option(metavar="ctranslate2|marian", help="The runtime to convert for.")],
    output: Annotated[Path, typer.Option(metavar="DIR", help="A new folder.")],
    quantization: Annotated[str | None, typer.Option(metavar="int8", help="Smaller weights, for ctranslate2.")] = None,
) -> None:
    """Convert a model, with its tokenizer, for CTranslate2 or for MarianMTModel."""
    to, quantization = to.lower(), quantization and quantization.lower()
    if to not in ("ctranslate2", "marian"):
        raise UserError(f"--to is ctranslate2 or marian, not {to!r}.")
    if quantization and (quantization != "int8" or to != "ctranslate2"):
        raise UserError("--quantization takes only int8, and only with --to ctranslate2.")
    require_unused(output)
    if architecture_is_edited():
        raise UserError(f"{to} has the released Transformer built in, and would ignore your edit of the model's code.")
    from ..convert.any_model import in_our_format
    from ..convert.ct2 import export_ctranslate2
    from ..convert.marian import export_marian
    from ..hub.loading import load_model
    from ..model.modeling_vanilla import VanillaTransformerModel
    from ..spelling.guess import give_rules

    network, tokenizer = load_model(in_our_format(model))
    if not isinstance(network, VanillaTransformerModel):
        raise UserError(f"{model} is a recurrent or convolutional baseline; {to} takes only a Transformer.")
    give_rules(tokenizer, network.config)
    with filling(output):
        if to == "marian":
            export_marian(network, tokenizer, output)
        else:
            export_ctranslate2(network, tokenizer, output, quantization)
    print(f"Saved in {output}.")
