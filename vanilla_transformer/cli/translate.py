import contextlib
import dataclasses
import itertools
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..bundled import bundled_model_path
from ..errors import UserError
from ..text.lines import read_lines, stream_lines
from .options import AsJson, BatchSize, BeamSize, Model, Precision

if TYPE_CHECKING:
    from vanilla_training.ranks import Ranks

    from ..text.translator import Result, Translator

# Lines are sorted by length within a window, which bounds both memory and the wait for output.
_WINDOW_BATCHES = 64
_WINDOW_CHARACTERS = 2**21


def translate(
    model: Model = None,
    input: Annotated[Path | None, typer.Option(metavar="FILE", help="Left out: standard input.")] = None,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Left out: standard output.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace --output if it exists.")] = False,
    beam_size: BeamSize = None,
    batch_size: BatchSize = 32,
    precision: Precision = "fp32",
    as_json: AsJson = False,
) -> None:
    """Translate text: one line out for each line in."""
    total = sum(1 for _ in read_lines(input)) if input and (input.is_file() or not input.exists()) else None
    if output and output.is_file():
        if input and output.samefile(input):
            raise UserError(f"{output} is the input too; choose another --output.")
        if output.stat().st_size and not overwrite:
            raise UserError(f"{output} already exists; choose another --output, or add --overwrite.")
    from tqdm import tqdm

    from ..runtime.allocator import keep_freed_memory
    from ..text.translator import Translator

    keep_freed_memory()
    with contextlib.ExitStack() as stack:
        ranks = None
        if int(os.environ.get("WORLD_SIZE", "1")) > 1:
            from vanilla_training.ranks import joined_ranks

            ranks = stack.enter_context(joined_ranks())
        translator = Translator.from_pretrained(
            model or bundled_model_path(),
            device=ranks.accelerator.device if ranks else None,
            precision=precision,
            beam_size=beam_size,
            batch_size=batch_size,
        )
        is_main = ranks is None or ranks.is_main
        is_typed = input is None and sys.stdin.isatty()
        if is_typed and is_main:
            print("Type a line to translate; Ctrl-D ends.", file=sys.stderr)
        size = 1 if is_typed or batch_size == 1 else batch_size * _WINDOW_BATCHES * (ranks.count if ranks else 1)
        lines = read_lines(input) if input else stream_lines(sys.stdin.buffer, "standard input")
        sink = stack.enter_context(output.open("w", encoding="utf-8", newline="")) if output and is_main else sys.stdout
        bar = stack.enter_context(
            tqdm(total=total, unit=" lines", delay=2, disable=None if total and is_main else True)
        )
        numbers = itertools.count(1)
        for results in _translated_windows(translator, lines, size, ranks):
            for result, number in zip(results if is_main else (), numbers, strict=False):
                text = json.dumps(dataclasses.asdict(result)) if as_json else result.translations[0].text
                sink.write(text + "\n")
                for warning in result.warnings:
                    tqdm.write(f"Warning: line {number}: {warning}", file=sys.stderr)
            sink.flush()
            bar.update(len(results))


def _next_window(lines: Iterator[str], size: int) -> list[str]:
    window, characters = [], 0
    for line in lines:
        window.append(line)
        characters += len(line)
        if len(window) == size or characters >= _WINDOW_CHARACTERS:
            break
    return window


def _translated_windows(
    translator: "Translator", lines: Iterator[str], size: int, ranks: "Ranks | None"
) -> Iterator[list["Result"]]:
    if ranks is None:
        while window := _next_window(lines, size):
            yield translator.translate_with_details(window)
        return
    while window := ranks.on_main(lambda: _next_window(lines, size)):
        shares = ranks.gather(
            ranks.on_all(lambda: translator.translate_with_details(window[ranks.rank :: ranks.count]))
        )
        yield [shares[index % ranks.count][index // ranks.count] for index in range(len(window))]
