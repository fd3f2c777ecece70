from pathlib import Path
from typing import Annotated

import typer

from ..errors import UserError
from ..io.storage import filling
from .options import require_unused, wants_int8

_TARGETS = ("onnx", "ctranslate2", "marian")


def export(
    model: Annotated[str, typer.Argument(help="A folder or a Hub id.")],
    to: Annotated[str, typer.Option(metavar="|".join(_TARGETS), help="The runtime to convert for.")],
    output: Annotated[Path, typer.Option(metavar="DIR", help="A new folder.")],
    precision: Annotated[
        str, typer.Option("--precision", "--quantization", metavar="fp32|int8", help="int8 is a quarter of the size.")
    ] = "fp32",
) -> None:
    """Convert a model, with its tokenizer, for ONNX runtimes, CTranslate2 or MarianMTModel."""
    to, int8 = to.lower(), wants_int8(precision)
    if to not in _TARGETS:
        raise UserError(f"--to is onnx, ctranslate2 or marian, not {to!r}.")
    if int8 and to == "marian":
        raise UserError("int8 is only for --to onnx and --to ctranslate2.")
    require_unused(output)
    from ..convert.any_model import in_our_format
    from ..convert.ct2 import export_ctranslate2
    from ..convert.limits import plain_transformer
    from ..convert.marian import export_marian
    from ..convert.onnx import export_onnx
    from ..hub.loading import load_model
    from ..spelling.guess import give_rules

    loaded, tokenizer = load_model(in_our_format(model))
    network = plain_transformer(loaded, model, to)
    give_rules(tokenizer, network.config)
    with filling(output):
        if to == "marian":
            export_marian(network, tokenizer, output)
        elif to == "onnx":
            export_onnx(network, tokenizer, output, int8)
        else:
            export_ctranslate2(network, tokenizer, output, int8)
    print(f"Saved in {output}.")
