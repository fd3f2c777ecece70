"""Arguments that several commands share."""

import glob
from pathlib import Path
from typing import Annotated

import typer

from ..errors import UserError
from ..io.storage import require_distinct

CORPUS_HELP = (
    "A file (.tsv .csv .jsonl .json .tmx .po .xlf .parquet), the prefix of two aligned files, or a Hub dataset."
)

Model = Annotated[
    str | None,
    typer.Argument(help="A folder or a Hub id, of our model or Marian's. Left out: the bundled French-English model."),
]
SourceLang = Annotated[str | None, typer.Option(metavar="L", help="The language to translate from, such as en.")]
TargetLang = Annotated[str | None, typer.Option(metavar="L", help="The language to translate into, such as de.")]
Columns = Annotated[
    str | None, typer.Option(metavar="A,B", help="A table's source and target column, by name or by number from 1.")
]
Ensemble = Annotated[
    list[str] | None, typer.Option(metavar="MODEL", help="A further model with the same tokenizer. Can be repeated.")
]
Memories = Annotated[
    list[str] | None,
    typer.Option("--memory", metavar="CORPUS", help="Earlier translations, to reuse and to follow. Can be repeated."),
]
NoClean = Annotated[bool, typer.Option("--no-clean", help="Keep the pairs that cleaning would drop.")]
BeamSize = Annotated[int | None, typer.Option(min=1, max=1000, help="1 is greedy. Left out: the model's own.")]
BatchSize = Annotated[int, typer.Option(min=1, help="Sentences translated at once.")]
Precision = Annotated[str, typer.Option(metavar="fp32|bf16|fp16|int8", help="int8 is the fastest on a CPU.")]
Device = Annotated[
    str | None, typer.Option(metavar="cpu|cuda|cuda:N|mps", help="Left out: a CUDA GPU if there is one, else the CPU.")
]
Backend = Annotated[
    str | None, typer.Option(metavar="native|torch", help="Left out: the native engine, wherever it can serve.")
]
Raw = Annotated[bool, typer.Option("--raw", help="No text handling: each line goes to the model as it is.")]
TrustRemoteCode = Annotated[
    bool, typer.Option("--trust-remote-code", help="Run the code that a model was saved with, if it has its own.")
]
Private = Annotated[bool, typer.Option("--private", help="Create the Hub repository as a private one.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace --output if it exists.")]
AsJson = Annotated[bool, typer.Option("--json", help="Write JSON.")]


def require_unused(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} already exists and is not an empty folder; choose another --output.")


def require_not_a_memory(output: Path | None, memories: list[str] | None) -> None:
    """A memory's name may also be the prefix of two files."""
    for path in map(Path, memories or ()):
        sides = path.parent.glob(f"{glob.escape(path.name)}.*") if not path.is_file() else ()
        for file in (path, *sides):
            require_distinct(output, memory=file)


def refuse_idle(context: typer.Context, circumstance: str, *names: str) -> None:
    """Refuses any of these parameters that is not at its default, since it would have no effect."""
    for flag in context.command.params:
        if flag.name in names and context.params[flag.name] not in (flag.default, None, ()):
            raise UserError(f"{flag.opts[0]} has no effect with {circumstance}.")


def wants_int8(precision: str) -> bool:
    """For an export."""
    if precision.lower() not in ("fp32", "int8"):
        raise UserError(f"An export's precision is fp32 or int8, not {precision!r}.")
    return precision.lower() == "int8"
