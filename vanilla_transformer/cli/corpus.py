import contextlib
import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from ..errors import UserError
from ..io.languages import require_languages
from ..io.pairs import column_names
from ..io.storage import require_distinct, require_free, writing
from .options import CORPUS_HELP, Columns, NoClean, Overwrite, SourceLang, TargetLang


def corpus(
    corpus: Annotated[str, typer.Argument(help=CORPUS_HELP)],
    source_lang: SourceLang = None,
    target_lang: TargetLang = None,
    jsonl: Annotated[bool, typer.Option("--jsonl", help="Print every pair as read, before any cleaning.")] = False,
    valid: Annotated[str | None, typer.Option(metavar="CORPUS", help="Also count the pairs that are in this.")] = None,
    rejected: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write what cleaning drops, with its reason, as JSON Lines.")
    ] = None,
    overwrite: Overwrite = False,
    columns: Columns = None,
    no_clean: NoClean = False,
) -> None:
    """Check a corpus before training on it: counts, lengths and sample pairs."""
    from vanilla_training.corpus.clean import Cleaner, Rejects, trimmed
    from vanilla_training.settings.presets import NO_CLEANING
    from vanilla_training.settings.recipes import DataSettings

    from ..corpora.sources import open_corpus
    from ..io.pairs import Report, Selection

    selection = Selection(*require_languages(source_lang, target_lang), column_names(columns))
    opened = open_corpus(corpus, selection)
    if rejected:
        if jsonl:
            raise UserError("--jsonl prints the pairs before any cleaning, so it has none for --rejected.")
        for path in opened.files:
            require_distinct(rejected, corpus=path)
        require_free(rejected, overwrite)
    if jsonl:
        for pair in opened.pairs(report := Report()):
            print(json.dumps({"translation": dict(zip(selection.languages, pair, strict=True))}))
        for remark in report.remarks():
            print(remark, file=sys.stderr)
        return

    from vanilla_training.corpus.summary import summarise

    validation = set(map(trimmed, open_corpus(valid, selection, "valid").pairs(Report()))) if valid else set()
    cleaner = Cleaner(DataSettings(**NO_CLEANING) if no_clean else DataSettings(drop_noise=True), validation)
    with writing(rejected) if rejected else contextlib.nullcontext() as stream:
        print("\n".join(summarise(opened, selection, cleaner, Rejects(stream, selection.languages, opened.name))))
