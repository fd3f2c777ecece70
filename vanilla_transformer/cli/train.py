import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from .options import CORPUS_HELP, Columns, Device, NoClean, Private, SourceLang, TargetLang

Corpora = Annotated[list[str], typer.Option(metavar="CORPUS", help=f"{CORPUS_HELP} Repeat it to mix corpora.")]
Valid = Annotated[
    list[str] | None, typer.Option(metavar="CORPUS", help="Left out: split off from --train. Can be repeated.")
]
Directions = Annotated[
    list[str] | None,
    typer.Option(metavar="SRC:TGT", help="In place of the two languages. Repeat it for one model of several."),
]
Config = Annotated[Path | None, typer.Option(metavar="FILE.toml", help="Settings that replace the preset's.")]
MaxSteps = Annotated[int | None, typer.Option(help="Stop after this many updates. With no budget, one is fitted.")]
MaxMinutes = Annotated[float | None, typer.Option(help="Finish within this time, counted over resumes.")]
BatchTokens = Annotated[int | None, typer.Option(help="Tokens of each side in an update, on all devices.")]
MaxLength = Annotated[int | None, typer.Option(help="Drop training pairs with more tokens on a side.")]
ValidateEvery = Annotated[int | None, typer.Option(help="Updates between validations.")]
SaveEvery = Annotated[int | None, typer.Option(help="Updates between checkpoints.")]
Keep = Annotated[int | None, typer.Option(help="Checkpoints to keep, besides the best.")]
Seed = Annotated[int | None, typer.Option(help="Decides the first weights, the batches and dropout.")]
PushToHub = Annotated[str | None, typer.Option(metavar="REPO_ID", help="Upload the finished model.")]


def train(
    context: typer.Context,
    train: Corpora,
    output: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the run and the finished model.")],
    valid: Valid = None,
    source_lang: SourceLang = None,
    target_lang: TargetLang = None,
    direction: Directions = None,
    monolingual: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Sentences in the target language, to back-translate. Can be repeated."),
    ] = None,
    preset: Annotated[str | None, typer.Option(metavar="tiny|small|base|big", help="Left out: tiny.")] = None,
    method: Annotated[
        str | None, typer.Option(metavar="fast|paper", help="How to train. Left out: fast for tiny and small.")
    ] = None,
    architecture: Annotated[
        str | None, typer.Option(metavar="transformer|rnn|rnn-attention|conv", help="Left out: transformer.")
    ] = None,
    config: Config = None,
    start_from: Annotated[
        str | None,
        typer.Option("--from", metavar="MODEL", help="Fine-tune this model, or transfer it to a new language."),
    ] = None,
    embeddings: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Start from word2vec, fastText or GloVe vectors in text form. Repeatable."),
    ] = None,
    freeze_embeddings: Annotated[
        bool | None, typer.Option("--freeze-embeddings", help="Keep the vectors of --embeddings as they are.")
    ] = None,
    tokenizer: Annotated[
        str | None, typer.Option(metavar="FOLDER_OR_ID", help="Left out: one is trained on the corpus.")
    ] = None,
    report_to: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="One of Accelerate's trackers, such as wandb. Repeatable.")
    ] = None,
    max_steps: MaxSteps = None,
    max_epochs: Annotated[int | None, typer.Option(help="Stop after so many passes through the corpus.")] = None,
    max_minutes: MaxMinutes = None,
    batch_tokens: BatchTokens = None,
    max_length: MaxLength = None,
    validate_every: ValidateEvery = None,
    save_every: SaveEvery = None,
    keep: Keep = None,
    seed: Seed = None,
    weight: Annotated[
        list[float] | None, typer.Option(help="One for each --train: how often an epoch goes through it.")
    ] = None,
    columns: Columns = None,
    no_clean: NoClean = False,
    push_to_hub: PushToHub = None,
    private: Private = False,
    device: Device = None,
) -> None:
    """Train a model on a parallel corpus. The same command again resumes it."""
    run(context)


def run(context: typer.Context) -> None:
    """The flags are the keywords of `vanilla_training.train`."""
    started = time.monotonic()
    from vanilla_training.api import execute
    from vanilla_training.run.loop import Interrupted

    from ..machine.allocator import keep_freed_memory

    keep_freed_memory()  # it cannot be undone, so only a command does this
    options = {name: value for name, value in context.params.items() if value != ()}  # a list flag that is left out
    try:
        execute(options.pop("train"), options.pop("output"), options, started, out=sys.stdout)
    except Interrupted as stop:
        sys.exit(128 + stop.signal_number)
