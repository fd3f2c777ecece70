import sys
import warnings
from pathlib import Path
from typing import Annotated

import typer

from ..bundled import bundled_model_path
from ..io.storage import require_free
from .options import BeamSize, Model, Overwrite, TargetLang, TrustRemoteCode


def attention(
    text: Annotated[str, typer.Option(help="One sentence in the model's source language.")],
    output: Annotated[Path, typer.Option(metavar="FILE.html|.png|.svg", help="A page, or a picture.")],
    model: Model = None,
    translation: Annotated[str | None, typer.Option(help="Left out: the model's own.")] = None,
    kind: Annotated[str | None, typer.Option(metavar="encoder|decoder|cross", help="Left out: all.")] = None,
    layer: Annotated[int | None, typer.Option(help="Counted from 1. Left out: the last.")] = None,
    head: Annotated[int | None, typer.Option(help="Counted from 1. Left out: the mean of the heads.")] = None,
    target_lang: TargetLang = None,
    beam_size: BeamSize = None,
    overwrite: Overwrite = False,
    trust_remote_code: TrustRemoteCode = False,
) -> None:
    """Draw what the model attends to while it translates a sentence, and print the translation."""
    require_free(output, overwrite)
    from ..pictures.maps import require_format
    from ..translator import Translator

    require_format(output)
    translator = Translator.from_pretrained(
        model or bundled_model_path(), beam_size=beam_size, trust_remote_code=trust_remote_code
    )
    maps = translator.attention(text, translation, target_lang=target_lang)
    with warnings.catch_warnings(record=True) as caught:
        maps.save(output, kind=kind, layer=layer, head=head)
    for warning in caught:
        print(f"Warning: {warning.message}", file=sys.stderr)
    print(maps.translation)
