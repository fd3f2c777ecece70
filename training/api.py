"""`train`, and the part of it that the commands share."""

import contextlib
import dataclasses
import os
import signal
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TextIO

import datasets
import torch
from transformers.utils import logging

from vanilla_transformer.errors import UserError
from vanilla_transformer.hub.push import push_model, require_access
from vanilla_transformer.io.pairs import column_names
from vanilla_transformer.translator import Translator

from .methods.back_translation import add_back_translations
from .methods.distillation import comparison, use_teachers_translations
from .run.logs import require_trackers
from .run.loop import Interrupted
from .run.ranks import joined_ranks
from .settings.job import Job
from .settings.presets import NO_CLEANING
from .settings.recipes import SETTINGS, read_settings, require_known
from .trainer import Outcome, Run

_OPTIONS = (
    *("valid", "source_lang", "target_lang", "direction", "monolingual", "columns", "weight", "no_clean", "config"),
    *("start_from", "model", "teacher", "embeddings", "push_to_hub", "private", "device"),
    *("tokenizer", "report_to", "callbacks"),
)


def train(train: Any, output: str | os.PathLike, **options: Any) -> Translator:
    """Trains a model in the folder `output`, or resumes its training, and gives it ready to translate.

    Args:
        train: A corpus, or a list of them. Besides all that `--train` takes, that can be a `datasets.Dataset`, a
            data frame, or pairs in memory, as tuples or as dicts by language. So can `valid`.
        options: The flags of `vanilla-transformer train` and the keys of a recipe, such as `source_lang="en"` or
            `dropout=0.2`. A flag that can be repeated also takes a list, and `--from` is `start_from`. `model` is a
            `VanillaTransformerModel` to train in place, or a subclass to build; `teacher` does what `distil` does.
            `callbacks` are transformers' `TrainerCallback`s, and `tokenizer` and `report_to` also take objects.

    Raises:
        ValueError: For a mistake in the arguments or the corpus, which the message names.
        KeyboardInterrupt: After Ctrl-C, once a checkpoint is saved. The same call again resumes.
    """
    try:
        with _settings_kept():
            outcome = execute(train, output, options, time.monotonic(), out=sys.stderr)
    except Interrupted as stop:
        signal.raise_signal(stop.signal_number)  # now for the caller's own handler
        raise
    return Translator(outcome.model, outcome.tokenizer)


@contextlib.contextmanager
def _settings_kept() -> Iterator[None]:
    """Training seeds torch's generators, and transformers would draw a bar for each checkpoint."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng(range(torch.cuda.device_count())))
        if logging.is_progress_bar_enabled():
            logging.disable_progress_bar()
            stack.callback(logging.enable_progress_bar)
        yield


def execute(train: Any, output: str | os.PathLike, options: dict[str, Any], started: float, out: TextIO) -> Outcome:
    """An option that is None is left out. The budget counts from `started`, a `time.monotonic()`."""
    for name in options:
        require_known(name, [*_OPTIONS, *SETTINGS], f"train has no keyword {name!r}")
    options = {name: value for name, value in options.items() if value is not None}
    job, repo_id, private = (
        _job(train, Path(output), options),
        options.get("push_to_hub"),
        options.get("private", False),
    )
    with joined_ranks(options.get("device")) as ranks:
        if repo_id:
            ranks.on_main(lambda: require_access(repo_id, private))
        with (run := Run(job, ranks, started)).claimed():
            if job.teacher:
                teacher = Translator.from_pretrained(job.teacher, device=ranks.accelerator.device)
                use_teachers_translations(run, teacher)
            if job.monolingual:
                add_back_translations(run)
            outcome = run.train()
        outcome.model.name_or_path = str(job.output)
        if job.teacher and ranks.is_main:
            table = comparison(run, teacher, Translator.from_pretrained(job.output, device=ranks.accelerator.device))
            outcome = dataclasses.replace(outcome, report=f"{outcome.report}\n\n{table}")
        if ranks.is_main:
            print(outcome.report, file=out, flush=True)
        if ranks.is_main and repo_id:
            address = push_model(outcome.model, repo_id, tokenizer=outcome.tokenizer, private=private)
            print(f"Uploaded: {address}", file=out)
    return outcome


def _job(train: Any, output: Path, options: dict[str, Any]) -> Job:
    def listed(name: str) -> list[Any]:
        value = options.get(name, [])
        return list(value) if isinstance(value, list | tuple) else [value]

    for name in ("start_from", "model", "monolingual") if "teacher" in options else ():
        if name in options:
            raise UserError(f"A student has a teacher, and no {name}.")
    settings = read_settings(Path(options["config"])) if "config" in options else {}
    settings |= NO_CLEANING if options.get("no_clean") else {}
    settings |= {name: value for name, value in options.items() if name in SETTINGS}
    start_from, teacher = (os.fspath(options[name]) if name in options else None for name in ("start_from", "teacher"))
    tokenizer, trackers = options.get("tokenizer"), listed("report_to")
    if tokenizer is not None and (start_from or teacher):
        raise UserError("--tokenizer is for a new model; a --from model or a teacher brings its own.")
    require_trackers(trackers := [own.lower() if isinstance(own, str) else own for own in trackers])
    return Job(
        train=_corpora(train),
        output=output,
        valid=_corpora(options["valid"]) if "valid" in options else [],
        source_lang=options.get("source_lang"),
        target_lang=options.get("target_lang"),
        columns=column_names(",".join(map(str, listed("columns")))),
        weights=listed("weight"),
        settings=settings,
        start_from=start_from,
        embeddings=list(map(Path, listed("embeddings"))),
        directions=[given if isinstance(given, str) else ":".join(given) for given in listed("direction")],
        monolingual=list(map(Path, listed("monolingual"))),
        model=options.get("model"),
        teacher=teacher,
        tokenizer=os.fspath(tokenizer) if isinstance(tokenizer, os.PathLike) else tokenizer,
        report_to=trackers,
        callbacks=[own() if isinstance(own, type) else own for own in listed("callbacks")],
    )


def _corpora(given: Any) -> list[Any]:
    """One corpus or several, each as a name, a dataset or a list of records."""
    if isinstance(given, str | os.PathLike | datasets.Dataset | datasets.DatasetDict):
        return [given]
    if hasattr(given, "to_dict"):  # a data frame
        return [datasets.Dataset.from_pandas(given, preserve_index=False)]
    if isinstance(given, Mapping):  # a list for each language
        return [datasets.Dataset.from_dict(dict(given))]
    if not isinstance(given, Iterable):
        raise UserError(f"A corpus is a file, a dataset or a list of pairs, not {given!r:.60}.")
    items = list(given)
    first = items[0] if items else {}
    is_record = isinstance(first, list | tuple) and all(isinstance(cell, str) for cell in first[:1])
    if is_record or (isinstance(first, Mapping) and not isinstance(first, datasets.DatasetDict)):
        return [items]
    return [corpus for item in items for corpus in _corpora(item)]
