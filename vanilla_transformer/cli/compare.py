import json
from pathlib import Path
from typing import Annotated

import typer

from ..errors import UserError
from ..io.directions import matching
from ..io.storage import replace_text, require_free
from .options import (
    CORPUS_HELP,
    AsJson,
    BeamSize,
    Columns,
    Device,
    Overwrite,
    SourceLang,
    TargetLang,
    TrustRemoteCode,
    refuse_idle,
)
from .references import read_test, translations_in


def compare(
    context: typer.Context,
    systems: Annotated[list[str], typer.Argument(help="Models, or files of translations. The first is the baseline.")],
    test: Annotated[str, typer.Option(metavar="CORPUS", help=CORPUS_HELP)],
    output: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="A page of the sentences that differ most.")
    ] = None,
    overwrite: Overwrite = False,
    source_lang: SourceLang = None,
    target_lang: TargetLang = None,
    columns: Columns = None,
    beam_size: BeamSize = None,
    device: Device = None,
    as_json: AsJson = False,
    trust_remote_code: TrustRemoteCode = False,
) -> None:
    """Score several systems on one test corpus, and test whether they differ from the first by more than chance."""
    if len(systems) < 2:
        raise UserError("Give at least two models or files to compare; evaluate scores one.")
    if output:
        if output.suffix.lower() not in (".html", ".htm"):
            raise UserError(f"{output}: --output is a web page, and must end in .html.")
        require_free(output, overwrite)
    from vanilla_training.evaluation.comparison_page import comparison_page
    from vanilla_training.evaluation.metrics import compared, comparison_table

    from ..translator import Translator

    files = [name for name in systems if Path(name).exists() and not Path(name).is_dir()]
    if files == systems:
        refuse_idle(context, "files of translations alone", "beam_size", "device")
    models = {
        name: Translator.from_pretrained(name, device=device, beam_size=beam_size, trust_remote_code=trust_remote_code)
        for name in systems
        if name not in files
    }
    first = min(models.values(), key=lambda model: bool(model.config.directions), default=None)
    direction, pairs = read_test(test, first, source_lang, target_lang, columns)
    outputs = {name: translations_in(Path(name), test, pairs) for name in files}
    for name, model in models.items() if not (source_lang and target_lang) else ():
        try:
            matching(model.config, *direction)
        except UserError as error:
            raise UserError(f"{name}: {error}") from None
    outputs |= {
        name: model.for_corpus(*direction).translate_quietly(pair.source for pair in pairs)
        for name, model in models.items()
    }
    texts = [outputs[name] for name in systems]
    results = compared(texts, [pair.target for pair in pairs], direction[1])
    table = comparison_table(systems, results)
    if output:
        replace_text(output, comparison_page(table, systems, texts, pairs))
    lines = (json.dumps({"system": name, **own}) for name, own in zip(systems, results, strict=True))
    print("\n".join(lines) if as_json else table)
