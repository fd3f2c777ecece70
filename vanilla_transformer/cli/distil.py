from pathlib import Path
from typing import Annotated

import typer

from .options import Columns, Device, NoClean, Private, SourceLang, TargetLang
from .train import (
    BatchTokens,
    Config,
    Corpora,
    Directions,
    Keep,
    MaxLength,
    MaxMinutes,
    MaxSteps,
    PushToHub,
    SaveEvery,
    Seed,
    Valid,
    ValidateEvery,
    run,
)


def distil(
    context: typer.Context,
    teacher: Annotated[str, typer.Argument(help="A folder or a Hub id, of our model or Marian's.")],
    train: Corpora,
    output: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the run and the student.")],
    valid: Valid = None,
    source_lang: SourceLang = None,
    target_lang: TargetLang = None,
    direction: Directions = None,
    preset: Annotated[
        str | None, typer.Option(metavar="tiny|small|base|big", help="Left out: as wide as a small teacher, else tiny.")
    ] = None,
    config: Config = None,
    max_steps: MaxSteps = None,
    max_minutes: MaxMinutes = None,
    batch_tokens: BatchTokens = None,
    max_length: MaxLength = None,
    validate_every: ValidateEvery = None,
    save_every: SaveEvery = None,
    keep: Keep = None,
    seed: Seed = None,
    columns: Columns = None,
    no_clean: NoClean = False,
    push_to_hub: PushToHub = None,
    private: Private = False,
    device: Device = None,
) -> None:
    """Train a faster student on a teacher's translations of a corpus. The same command again resumes it."""
    run(context)
