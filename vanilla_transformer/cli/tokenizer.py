import sys
from pathlib import Path
from typing import Annotated

import typer

from ..io.languages import require_languages
from ..io.pairs import column_names
from ..io.storage import filling
from .options import CORPUS_HELP, Columns, SourceLang, TargetLang, require_unused


def tokenizer(
    train: Annotated[list[str], typer.Option(metavar="CORPUS", help=f"{CORPUS_HELP} Can be repeated.")],
    output: Annotated[Path, typer.Option(metavar="DIR", help="A new folder, for AutoTokenizer.from_pretrained.")],
    source_lang: SourceLang = None,
    target_lang: TargetLang = None,
    vocab_size: Annotated[int, typer.Option(help="The most tokens; a small corpus gives fewer.")] = 8000,
    columns: Columns = None,
) -> None:
    """Train only the BPE vocabulary that both languages share."""
    require_unused(output)
    from vanilla_training.corpus.clean import trimmed
    from vanilla_training.corpus.sampling import sample
    from vanilla_training.corpus.tokenizer import SAMPLE_PAIRS, train_tokenizer

    from ..corpora.sources import open_corpus
    from ..io.pairs import Report, Selection

    selection, report = Selection(*require_languages(source_lang, target_lang), column_names(columns)), Report()
    corpora = [open_corpus(spec, selection) for spec in train]
    pairs = sample((trimmed(pair) for corpus in corpora for pair in corpus.pairs(report)), SAMPLE_PAIRS, seed=0)
    for remark in report.remarks():
        print(remark, file=sys.stderr)
    trained = train_tokenizer(pairs, vocab_size)
    with filling(output):
        trained.save_pretrained(output)
    print(f"Saved {len(trained):,} tokens, learnt from {len(pairs):,} of {report.read:,} pairs, in {output}.")
