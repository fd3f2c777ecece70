"""The part of the speed benchmark that times whole calls, from strings to strings."""

import itertools
from pathlib import Path
from typing import Any

from vanilla_training.evaluation.metrics import bleu_for

from vanilla_transformer import bundled_model_path
from vanilla_transformer.convert.ct2 import export_ctranslate2
from vanilla_transformer.convert.marian import export_marian
from vanilla_transformer.corpora.aligned import AlignedFiles
from vanilla_transformer.hub.loading import load_model
from vanilla_transformer.io.pairs import Pair, Report

from .common import english_german
from .decoding import BYTES, ctranslate2_finalists, with_fastest_ctranslate2
from .race import Contestant, Result, race, started, summarised
from .translating import BATCH_SIZE
from .workloads import in_rounds

_ROUNDS, _PAIRS, _SINGLES, _GENERATED = 5, 1000, 150, 4 * BATCH_SIZE  # the last three are sentences of a round


def _event(
    contestants: list[Contestant], workload: dict[str, Any], rounds: list[list[Pair]], at_once: int, folder: Path
) -> Result:
    """All are credited with the tokens of the references."""
    plan = [in_rounds([pair.source for pair in pairs], at_once) for pairs in rounds]
    with started(contestants, workload, folder) as workers:
        answers = race(dict.fromkeys(workers, plan))
    model, tokenizer = load_model(workload["model"])
    references = [[pair.target for pair in pairs] for pairs in rounds[1:]]
    tokens = [sum(map(len, tokenizer(text_target=own)["input_ids"])) for own in references]
    metric, result = bleu_for(model.config.target_lang), {}
    for name, timed in answers.items():
        texts = [text for answer in timed for text in answer["outputs"]]
        bleu = metric.corpus_score(texts, [list(itertools.chain(*references))]).score
        result[name] = summarised(timed, tokens) | {"bleu": bleu}
    return with_fastest_ctranslate2(result)


def translator_calls(model: Path, data: Path, workload: dict[str, Any], folder: Path) -> dict[str, Result]:
    export_ctranslate2(*load_model(model), folder / "ctranslate2")
    workload = {**workload, "model": str(model), "exports": str(folder)}
    pairs, events = english_german(data / "multi30k/valid")[:_PAIRS], {}
    sources = [pair.source for pair in pairs]
    for label, rounds, at_once, trial in (
        ("a list", [pairs] * (_ROUNDS + 1), _PAIRS, [sources[: 8 * BATCH_SIZE]]),
        ("one sentence", in_rounds(pairs, _SINGLES)[: _ROUNDS + 1], 1, in_rounds(sources[:40], 1)),
    ):
        peers = ctranslate2_finalists("translating:ctranslate2", workload, folder, [sources[:4]], trial, at_once > 1)
        for precision in BYTES:
            ours = Contestant("Ours", "translating:translator", {"precision": precision})
            contestants = [ours, *(peer for peer in peers if peer.options["precision"] == precision)]
            events[f"Translator, {label}, {precision}"] = _event(contestants, workload, rounds, at_once, folder)
    return events


def generate_calls(data: Path, workload: dict[str, Any], folder: Path) -> dict[str, Result]:
    export_marian(*load_model(bundled_model_path()), folder / "marian")
    workload = {**workload, "model": str(bundled_model_path()), "exports": str(folder)}
    pairs = list(AlignedFiles(data / "tatoeba-fr-en/valid.fr", data / "tatoeba-fr-en/valid.en").read(Report()))
    contestants = [
        Contestant(name, "translating:generate", {"as_marian": name != "Ours"}) for name in ("Ours", "Marian")
    ]
    rounds = in_rounds(pairs, _GENERATED)[: _ROUNDS + 1]
    return {"generate(), bundled model": _event(contestants, workload, rounds, BATCH_SIZE, folder)}
