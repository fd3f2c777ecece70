import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from .options import CORPUS_HELP, Columns, Device, NoClean, Private, SourceLang, TargetLang, column_names


def train(
    context: typer.Context,
    train: Annotated[list[str], typer.Option(metavar="CORPUS", help=f"{CORPUS_HELP} Repeat it to mix corpora.")],
    output: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the run and the finished model.")],
    valid: Annotated[str | None, typer.Option(metavar="CORPUS", help="Left out: split off from --train.")] = None,
    source_lang: SourceLang = None,
    target_lang: TargetLang = None,
    preset: Annotated[str | None, typer.Option(metavar="tiny|small|base|big", help="Left out: tiny.")] = None,
    method: Annotated[
        str | None, typer.Option(metavar="fast|paper", help="How to train. Left out: fast for tiny and small.")
    ] = None,
    architecture: Annotated[
        str | None, typer.Option(metavar="transformer|rnn|rnn-attention|conv", help="Left out: transformer.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE.toml", help="Settings that replace the preset's.")
    ] = None,
    start_from: Annotated[str | None, typer.Option("--from", metavar="MODEL", help="Fine-tune this model.")] = None,
    embeddings: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Start from word2vec, fastText or GloVe vectors in text form. Repeatable."),
    ] = None,
    freeze_embeddings: Annotated[
        bool | None, typer.Option("--freeze-embeddings", help="Keep the vectors of --embeddings as they are.")
    ] = None,
    max_steps: Annotated[int | None, typer.Option(help="Stop after this many updates.")] = None,
    max_minutes: Annotated[float | None, typer.Option(help="Finish within this time, counted over resumes.")] = None,
    batch_tokens: Annotated[int | None, typer.Option(help="Tokens of each side in an update, on all devices.")] = None,
    max_length: Annotated[int | None, typer.Option(help="Drop training pairs with more tokens on a side.")] = None,
    validate_every: Annotated[int | None, typer.Option(help="Updates between validations.")] = None,
    save_every: Annotated[int | None, typer.Option(help="Updates between checkpoints.")] = None,
    keep: Annotated[int | None, typer.Option(help="Checkpoints to keep, besides the best.")] = None,
    seed: Annotated[int | None, typer.Option(help="Decides the first weights, the batches and dropout.")] = None,
    weight: Annotated[
        list[float] | None, typer.Option(help="One for each --train: how often an epoch goes through it.")
    ] = None,
    columns: Columns = None,
    no_clean: NoClean = False,
    push_to_hub: Annotated[str | None, typer.Option(metavar="REPO_ID", help="Upload the finished model.")] = None,
    private: Private = False,
    device: Device = None,
) -> None:
    """Train a model on a parallel corpus. The same command again resumes it."""
    started = time.monotonic()
    from vanilla_training.job import Job
    from vanilla_training.presets import NO_CLEANING
    from vanilla_training.recipes import Recipe, read_settings
    from vanilla_training.run.loop import Interrupted
    from vanilla_training.run.ranks import joined_ranks
    from vanilla_training.trainer import train as run

    from ..hub.push import push_folder, require_access

    settings = (read_settings(config) if config else {}) | (NO_CLEANING if no_clean else {})
    known = {"preset", "method", *Recipe().flat()}  # a flag that is named like a setting is that setting
    settings |= {name: value for name, value in context.params.items() if name in known and value is not None}
    corpora = source_lang, target_lang, column_names(columns), weight or ()
    job = Job(train, output, valid, *corpora, settings, start_from, embeddings or ())
    with joined_ranks(device) as ranks:
        if push_to_hub:
            ranks.on_main(lambda: require_access(push_to_hub, private))
        try:
            report = run(job, ranks, started)
        except Interrupted as stop:
            ranks.say(str(stop))
            sys.exit(128 + stop.signal_number)
        if ranks.is_main:
            print(report, flush=True)
        if ranks.is_main and push_to_hub:
            print(f"Uploaded: {push_folder(str(output), push_to_hub, private)}")
