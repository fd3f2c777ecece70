"""Pairs of which a model wrote one side. They are stored in chunks, so that a killed run goes on where it was."""

import itertools
import json
import math
from collections.abc import Callable, Iterable
from pathlib import Path

from tqdm.auto import tqdm

from vanilla_transformer.corpora.sources import Corpus, chained, open_corpus
from vanilla_transformer.io.directions import Direction, name_of
from vanilla_transformer.io.pairs import Report, Selection
from vanilla_transformer.io.storage import replace_text
from vanilla_transformer.translator import Translator

from ..corpus.clean import Cleaner
from ..trainer import Run

CHUNK = 2000


def translated(
    run: Run, key: str, texts: Iterable[str], direction: Direction, load: Callable[[], Translator], deadline: float
) -> Corpus | None:
    """The `texts` with their translations, as far as they get by the `deadline`, which is a share of the budget.

    None if a model that has hardly been trained gives nothing that cleaning would keep.
    """
    stages, ranks, budget = run.stages, run.ranks, 60 * (run.plan.recipe.run.max_minutes or math.inf)

    def path(number: int) -> Path:
        return stages.folder / f"{key}-{number}.jsonl"

    state = stages.facts.get(key, {"chunks": 0, "left": None})
    if state["left"] is None:
        translator, remaining = load().for_corpus(*direction), itertools.islice(texts, state["chunks"] * CHUNK, None)
        ranks.on_main(lambda: stages.folder.mkdir(exist_ok=True))
        ranks.say(f"Translating {name_of(direction)} to make pairs.")
        with tqdm(unit=" sentences", disable=None if ranks.is_main else True) as bar:
            while (stages.seconds < deadline * budget or not state["chunks"]) and (
                chunk := list(itertools.islice(remaining, CHUNK))
            ):
                pairs = zip(chunk, ranks.shared_out(translator.translate_quietly, chunk), strict=True)
                text = "".join(json.dumps(dict(zip(direction, pair, strict=True))) + "\n" for pair in pairs)
                state = {**state, "chunks": state["chunks"] + 1}
                ranks.on_main(lambda: replace_text(path(state["chunks"]), text))  # noqa: B023
                stages.note(key, state)
                bar.update(len(chunk))
        stages.note(key, state := {**state, "left": sum(1 for _ in remaining)})
    if state["left"]:
        ranks.say(
            f"The last {state['left']:,} sentences are left out: translating had used its share of --max-minutes."
        )
    corpus = chained([open_corpus(path(n + 1), Selection(*direction)) for n in range(state["chunks"])], f"the {key}")
    if any(Cleaner(run.plan.recipe.data).clean(corpus.pairs(report := Report()), report)):
        return corpus
    ranks.say(f"Warning: no translation is usable ({'; '.join(report.remarks())}), so the real pairs serve alone.")
    return None
