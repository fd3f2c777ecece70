import contextlib
import functools
import itertools
import json
import os
import platform
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..bundled import bundled_model_path
from ..documents.formats import ENDINGS, format_named, format_of, require_format
from ..errors import UserError
from ..io.directions import Direction, matching, require_one
from ..io.lines import read_lines, stream_lines
from ..io.pairs import column_names
from ..io.storage import require_distinct, require_free, writing
from .matches import MatchCount
from .options import (
    AsJson,
    Backend,
    BatchSize,
    BeamSize,
    Columns,
    Device,
    Ensemble,
    Memories,
    Model,
    Overwrite,
    Precision,
    Raw,
    SourceLang,
    TargetLang,
    TrustRemoteCode,
    require_not_a_memory,
)

if TYPE_CHECKING:
    from vanilla_training.run.ranks import Ranks

    from ..text.inline import Unit
    from ..text.results import Outcome, Result, Translation
    from ..translator import Translator

# Lines are sorted by length within a window, which bounds both memory and the wait for output.
_WINDOW_BATCHES = 64
_WINDOW_CHARACTERS = 2**21
Line = tuple[str, bool]  # its text, and whether it is code


def translate(
    model: Model = None,
    input: Annotated[Path | None, typer.Option(metavar="FILE", help="Or a folder. Left out: standard input.")] = None,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Left out: standard output.")] = None,
    overwrite: Overwrite = False,
    format: Annotated[
        str | None, typer.Option(metavar="NAME", help=f"{', '.join(ENDINGS)}. Left out: by the ending of --input.")
    ] = None,
    include: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="Of a folder, translate only these, as in 'docs/*.md'.")
    ] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="Of a folder, copy these untranslated.")
    ] = None,
    source_lang: SourceLang = None,
    target_lang: TargetLang = None,
    ensemble: Ensemble = None,
    beam_size: BeamSize = None,
    batch_size: BatchSize = 32,
    n_best: Annotated[int, typer.Option(min=1, max=1000, help="Give this many alternatives, with scores.")] = 1,
    glossary: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A CSV or TSV file of terms to enforce.")
    ] = None,
    columns: Columns = None,
    memory: Memories = None,
    alignment: Annotated[bool, typer.Option("--alignment", help="Add approximate word links, as in 0-0 1-2.")] = False,
    confidences: Annotated[
        bool, typer.Option("--confidences", help="Add each token's probability. Implies --json.")
    ] = False,
    precision: Precision = "fp32",
    device: Device = None,
    backend: Backend = None,
    raw: Raw = False,
    as_json: AsJson = False,
    trust_remote_code: TrustRemoteCode = False,
) -> None:
    """Translate a document, a folder, or text: one line out for each line in."""
    is_folder = bool(input and input.is_dir())
    by_line = {"--json": as_json, "--n-best": n_best > 1, "--alignment": alignment, "--confidences": confidences}
    is_by_ending = format is None
    format = _chosen_format(format, input, [flag for flag, is_set in {**by_line, "--raw": raw}.items() if is_set])
    if is_folder and (output is None or any(by_line.values())):
        raise UserError(f"{input} is a folder, which needs a folder as --output, and none of {', '.join(by_line)}.")
    is_stream = format == "lines" and not is_folder
    if (include or exclude) and not is_folder:
        raise UserError("--include and --exclude choose among the files of a folder, and --input is none.")
    if input and not input.exists():
        raise UserError(f"{input}: no such file or folder.")
    require_distinct(output, input=input, glossary=glossary)
    require_not_a_memory(output, memory)
    if output:
        require_free(output, overwrite)
    elif input is None:
        require_distinct(None, input=Path("/dev/stdin"))
    if beam_size is not None and n_best > beam_size:
        raise UserError(f"--n-best {n_best} needs a --beam-size of at least {n_best}.")
    if columns and not glossary:
        raise UserError("--columns chooses the columns of a --glossary, and there is none.")
    from tqdm import tqdm

    from ..decoding.options import LoadOptions
    from ..machine.allocator import keep_freed_memory
    from ..text.code_fences import with_code_marked
    from ..translator import Translator, open_model

    keep_freed_memory()
    with contextlib.ExitStack() as stack:
        ranks = None
        if int(os.environ.get("WORLD_SIZE", "1")) > 1:
            from vanilla_training.run.ranks import joined_ranks

            ranks = stack.enter_context(
                joined_ranks(device or ("cpu" if {precision.lower(), backend} & {"int8", "native"} else None))
            )
        is_main = ranks is None or ranks.is_main
        place = ranks.accelerator.device if ranks else device
        loading = LoadOptions(backend, precision, place, trust_remote_code=trust_remote_code)
        loaded = open_model([model or bundled_model_path(), *(ensemble or ())], loading)
        directions = matching(loaded.config, source_lang, target_lang)
        if input and is_by_ending and not is_folder:
            require_format(input, [source for source, _ in directions])
        total = sum(1 for _ in read_lines(input)) if is_stream and input and input.is_file() else None
        if glossary or memory or not is_stream:
            require_one(directions, 1)
        terms = _read_terms(glossary, directions[0], columns, is_main) if glossary else None
        translator = Translator.from_loaded(
            loaded,
            beam_size=beam_size,
            batch_size=batch_size,
            glossary=terms,
            memory=memory,
            raw=raw,
            source_lang=source_lang,
            target_lang=target_lang,
        )
        matches = MatchCount()
        if not is_stream:
            if is_main:
                patterns = include or [], exclude or []
                _translate_documents(translator, input, output, format, overwrite, patterns, matches)
            if is_main and memory:
                matches.say()
            return
        if alignment:  # also if there is no input
            translator.translate_with_details([], alignment=True)
        details = functools.partial(
            translator.translate_with_details, n_best=n_best, confidences=confidences, alignment=alignment
        )

        is_typed = input is None and sys.stdin.isatty() and ranks is None
        size = 1 if is_typed or batch_size == 1 else batch_size * _WINDOW_BATCHES * (ranks.count if ranks else 1)
        ends = ["\n"]
        lines = read_lines(input, ends) if input else stream_lines(sys.stdin.buffer, "standard input", ends)
        lines = _with_one_target(lines, directions)
        marked = _prompted(lines) if is_typed else ((line, False) for line in lines) if raw else with_code_marked(lines)
        sink = stack.enter_context(writing(output if is_main else None))
        bar = stack.enter_context(
            tqdm(total=total, unit=" lines", delay=2, disable=None if total and is_main else True)
        )
        numbers, warned = itertools.count(1), 0
        for results in _translated_windows(details, marked, size, ranks):
            for result, number in zip(results if is_main else (), numbers, strict=False):
                rows = (
                    [_as_json(result, bool(memory))] if as_json or confidences else _as_text(result, number, n_best > 1)
                )
                sink.write("".join(row + ends[-1] for row in rows).encode())
                for warning in result.warnings:
                    tqdm.write(f"Warning: line {number}: {warning}", file=sys.stderr)
                warned += len(result.warnings)
                if result.translations[0].text.strip():
                    matches.add(result.matches)
            sink.flush()
            bar.update(len(results))
    if memory and is_main:
        matches.say()
    if warned:
        print(f"{_counted(warned, 'warning')}.", file=sys.stderr)


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def _chosen_format(given: str | None, input: Path | None, flags: list[str]) -> str | None:
    """`flags` are those given that work only on lines. None leaves each file of a folder to its ending."""
    if given is not None:
        if (name := format_named(given)) != "lines" and flags:
            raise UserError(f"{flags[0]} works on lines, and not with --format {name}.")
        return name
    if flags or input is None:
        return "lines"
    return None if input.is_dir() else format_of(input) or "lines"


def _translate_documents(
    translator: "Translator",
    input: Path | None,
    output: Path | None,
    format: str | None,
    overwrite: bool,
    patterns: tuple[list[str], list[str]],
    matches: MatchCount,
) -> None:
    from tqdm import tqdm

    from ..documents.files import translate_file
    from ..documents.folders import Selection, translate_folder

    def translate(units: Sequence["Unit"]) -> Iterable["Outcome"]:
        outcomes = translator.translate_units(units)
        for outcome in tqdm(outcomes, total=len(units), unit=" texts", delay=2, disable=None, leave=False):
            matches.add(outcome.matches)
            yield outcome

    def warn(warning: str) -> None:
        print(f"Warning: {warning}", file=sys.stderr)
        warnings.append(warning)

    warnings, languages = list[str](), translator.direction()
    if input and output and input.is_dir():
        tally = translate_folder(input, output, format, Selection(*patterns), overwrite, languages, translate, warn)
        files = ", ".join(f"{count:,} {outcome}" for outcome, count in tally.most_common())
        print(f"Files: {files}. {_counted(len(warnings), 'warning')}.", file=sys.stderr)
        return
    for warning in translate_file(input, output, format, overwrite, languages, translate):
        warn(warning)
    if warnings:
        print(f"{_counted(len(warnings), 'warning')}.", file=sys.stderr)


def _read_terms(path: Path, direction: tuple[str, str], columns: str | None, speaks: bool) -> list[tuple[str, str]]:
    from ..io.pairs import Report
    from ..text.glossary import read_glossary

    terms = read_glossary(path, *direction, report := Report(), column_names(columns))
    if speaks:
        print("\n  ".join([f"{path}: {_counted(len(terms), 'term')}", *report.remarks()]), file=sys.stderr)
    return terms


def _with_one_target(lines: Iterator[str], directions: list[Direction]) -> Iterator[str]:
    """A model with several target languages must be told which, unless the lines bring tags such as >>de<<."""
    first = list(itertools.islice(lines, 1))
    if not "".join(first).lstrip().startswith(">>"):
        require_one(directions, 1)
    yield from itertools.chain(first, lines)


def _prompted(lines: Iterator[str]) -> Iterator[Line]:
    keys = "Ctrl-Z and Enter" if platform.system() == "Windows" else "Ctrl-D"
    print(f"Type a line to translate; end with {keys}.\n> ", end="", file=sys.stderr, flush=True)
    for line in lines:
        yield line, False
        print("> ", end="", file=sys.stderr, flush=True)
    print(file=sys.stderr)


def _links(translation: "Translation") -> str:
    return " ".join(f"{source}-{target}" for source, target in translation.alignment or ())


def _as_json(result: "Result", has_memory: bool) -> str:
    translations = []
    for translation in result.translations:
        fields: dict[str, Any] = {"text": translation.text, "score": translation.score}
        if translation.alignment is not None:
            fields["alignment"] = _links(translation)
        if translation.confidences is not None:
            fields["log_probability"] = translation.log_probability
            fields["confidences"] = [token._asdict() for token in translation.confidences]
        translations.append(fields)
    matches = {"matches": [match._asdict() for match in result.matches]} if has_memory else {}
    return json.dumps({"translations": translations, "warnings": result.warnings, **matches})


def _as_text(result: "Result", number: int, is_list: bool) -> list[str]:
    """The forms that Moses and Marian write; their n-best lists count lines from 0."""
    lines = []
    for translation in result.translations:
        fields = [translation.text, *([] if translation.alignment is None else [_links(translation)])]
        lines.append(" ||| ".join([str(number - 1), *fields, f"{translation.score:.4f}"] if is_list else fields))
    return lines


def _next_window(lines: Iterator[Line], size: int) -> list[Line]:
    window, characters = [], 0
    for line in lines:
        window.append(line)
        characters += len(line[0])
        if len(window) == size or characters >= _WINDOW_CHARACTERS:
            break
    return window


def _translated(details: Callable[[list[str]], list["Result"]], lines: list[Line]) -> list["Result"]:
    results = details(["" if is_code else text for text, is_code in lines])
    for result, (text, is_code) in zip(results, lines, strict=True):
        if is_code:
            result.translations[0].text = text
    return results


def _translated_windows(
    details: Callable[[list[str]], list["Result"]], lines: Iterator[Line], size: int, ranks: "Ranks | None"
) -> Iterator[list["Result"]]:
    if ranks is None:
        while window := _next_window(lines, size):
            yield _translated(details, window)
        return
    while window := ranks.on_main(lambda: _next_window(lines, size)):
        yield ranks.shared_out(functools.partial(_translated, details), window)
