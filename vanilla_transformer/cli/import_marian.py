from pathlib import Path
from typing import Annotated

import typer

from ..io.storage import filling
from .options import SourceLang, TargetLang, require_unused


def import_marian(
    model: Annotated[str, typer.Argument(help="A MarianMTModel, such as one of OPUS-MT: a folder or a Hub id.")],
    output: Annotated[Path, typer.Option(metavar="DIR", help="A new folder.")],
    source_lang: SourceLang = None,
    target_lang: TargetLang = None,
) -> None:
    """Convert a Marian model, to run or fine-tune it here."""
    require_unused(output)
    from ..convert import marian

    with filling(output):
        marian.import_marian(model, output, source_lang, target_lang)
    print(f"Saved in {output}.")
