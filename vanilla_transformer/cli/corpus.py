import json
import sys
from typing import Annotated

import typer

from ..io.languages import require_languages
from ..io.pairs import column_names
from .options import CORPUS_HELP, Columns, NoClean, SourceLang, TargetLang


def corpus(
    corpus: Annotated[str, typer.Argument(help=CORPUS_HELP)],
    source_lang: SourceLang = None,
    target_lang: TargetLang = None,
    jsonl: Annotated[bool, typer.Option("--jsonl", help="Print every pair as read, before any cleaning.")] = False,
    valid: Annotated[str | None, typer.Option(metavar="CORPUS", help="Also count the pairs that are in this.")] = None,
    columns: Columns = None,
    no_clean: NoClean = False,
) -> None:
    """Check a corpus before training on it: counts, lengths and sample pairs."""
    from vanilla_training.corpus.clean import Cleaner, trimmed
    from vanilla_training.corpus.sources import open_corpus
    from vanilla_training.presets import NO_CLEANING
    from vanilla_training.recipes import DataSettings

    from ..io.pairs import Report, Selection

    selection = Selection(*require_languages(source_lang, target_lang), column_names(columns))
    opened = open_corpus(corpus, selection)
    if jsonl:
        for pair in opened.pairs(report := Report()):
            print(json.dumps({"translation": dict(zip(selection.languages, pair, strict=True))}))
        for remark in report.remarks():
            print(remark, file=sys.stderr)
        return

    from vanilla_training.corpus.summary import summarise

    validation = set(map(trimmed, open_corpus(valid, selection, "valid").pairs(Report()))) if valid else set()
    cleaner = Cleaner(DataSettings(**(NO_CLEANING if no_clean else {})), validation)
    print("\n".join(summarise(opened, selection, cleaner)))
