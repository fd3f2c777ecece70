"""What several benchmarks need: a corpus, the commands, and a Markdown table."""

import json
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from vanilla_transformer.corpora.aligned import AlignedFiles
from vanilla_transformer.io.pairs import Pair, Report


def read_pairs(prefix: Path, source: str = "en", target: str = "de") -> list[Pair]:
    return list(AlignedFiles(Path(f"{prefix}.{source}"), Path(f"{prefix}.{target}")).read(Report()))


def command(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "vanilla_transformer", *map(str, arguments)]


def train_command(output: Path, settings: dict[str, Any], *flags: object, target_lang: str = "de") -> list[str]:
    """From English. The settings go into a recipe beside `output`."""
    recipe = output.with_suffix(".toml")
    recipe.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items()))
    languages = "--source-lang", "en", "--target-lang", target_lang
    return command("train", *flags, *languages, "--config", recipe, "--output", output)


def table(header: Sequence[str], rows: Iterable[Iterable[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---|" + "--:|" * (len(header) - 1), *lines[1:]])
