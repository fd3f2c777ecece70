"""The `vanilla-transformer` command. Each command imports its libraries only when it runs."""

import atexit
import gc
import io
import os
import sys
from collections import Counter
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from ..errors import UserError, not_installed
from ..io.storage import described, naming_failures
from . import (
    attention,
    compare,
    corpus,
    demo,
    distil,
    evaluate,
    export,
    import_marian,
    push,
    score,
    serve,
    tokenizer,
    train,
    translate,
)


class _Command(TyperCommand):
    """Left alone, the parser takes the last of a repeated flag and drops the others."""

    def parse_args(self, context: Any, arguments: list[str]) -> list[str]:
        *_, given = self.make_parser(context).parse_args(list(arguments))
        for flag, count in Counter(given).items():
            if count > 1 and not (flag.multiple or getattr(flag, "is_flag", False)):
                raise UserError(f"{flag.opts[0]} is given {count} times, but takes one value.")
        return super().parse_args(context, arguments)


app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    train.train,
    translate.translate,
    serve.serve,
    evaluate.evaluate,
    compare.compare,
    distil.distil,
    score.score,
    attention.attention,
    corpus.corpus,
    tokenizer.tokenizer,
    export.export,
    import_marian.import_marian,
    push.push,
    demo.demo,
):
    app.command(cls=_Command)(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"vanilla-transformer {version('vanilla-transformer')}")
        raise typer.Exit


@app.callback()
def overview(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Train and run the original Transformer as a Hugging Face translation model."""


def main() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")  # transformers draws one for every save and load
    gc.set_threshold(100_000)  # at the default, imports set off pass after pass that finds no garbage
    atexit.register(gc.freeze)  # nor does a process that ends need one
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        with naming_failures("standard output"):  # every file is named where it is written
            try:
                app(prog_name="vanilla-transformer")
            finally:
                sys.stdout.flush()
    except ModuleNotFoundError as error:
        sys.exit(f"Error: {not_installed(error.name)}")
    except (UserError, OSError, FloatingPointError) as error:
        if getattr(error, "filename", None) == "standard output":
            sys.stdout = io.StringIO()  # or Python would try to flush it once more on its way out
        sys.exit(f"Error: {described(error)}")
