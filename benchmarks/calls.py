"""The part of the speed benchmark that times whole calls, from strings to strings."""

import itertools
from pathlib import Path
from typing import Any

from vanilla_training.evaluation.metrics import bleu_for

from vanilla_transformer import bundled_model_path
from vanilla_transformer.convert.ct2 import export_ctranslate2
from vanilla_transformer.convert.marian import export_marian
from vanilla_transformer.convert.onnx import export_onnx
from vanilla_transformer.hub.loading import load_model
from vanilla_transformer.io.pairs import Pair

from .chromium import has_chromium
from .common import read_pairs
from .decoding import BYTES, ctranslate2_finalists, with_fastest_ctranslate2
from .race import Contestant, Result, race, started, summarised
from .translating import BATCH_SIZE
from .workloads import in_rounds

_ROUNDS, _PAIRS, _SINGLES, _GENERATED = 5, 1000, 150, 4 * BATCH_SIZE  # the last three are sentences of a round
_DEPLOYED = 300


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
    pairs, events = read_pairs(data / "multi30k/valid")[:_PAIRS], {}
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
    pairs = read_pairs(data / "tatoeba-fr-en/valid", "fr", "en")
    contestants = [
        Contestant(name, "translating:generate", {"as_marian": name != "Ours"}) for name in ("Ours", "Marian")
    ]
    rounds = in_rounds(pairs, _GENERATED)[: _ROUNDS + 1]
    return {"generate(), bundled model": _event(contestants, workload, rounds, BATCH_SIZE, folder)}


def deployed_calls(data: Path, workload: dict[str, Any], folder: Path) -> dict[str, Result]:
    """Each way to deploy the bundled model, as the manual shows it. All search greedily, as transformers.js does."""
    model, tokenizer = load_model(bundled_model_path())
    workload = {**workload, "model": str(bundled_model_path()), "exports": str(folder), "beam_size": 1}
    converted = {"fp32": folder / "ctranslate2", "int8": folder / "ctranslate2-int8"}
    for precision in BYTES:  # both race from the first folder, which CTranslate2 quantises the same way when it loads
        export_ctranslate2(model, tokenizer, converted[precision], precision == "int8")
        export_onnx(model, tokenizer, folder / f"onnx-{precision}", precision == "int8")
    events, rounds = {}, in_rounds(read_pairs(data / "tatoeba-fr-en/test", "fr", "en"), _DEPLOYED)[: _ROUNDS + 1]
    for label, at_once, layout in (
        ("a list", _DEPLOYED, {"inter_threads": workload["threads"]}),
        ("one sentence", 1, {}),
    ):
        routes = []  # each contestant, and the folder that would be deployed
        for precision, name in (("fp32", "Ours"), ("int8", "Ours, int8")):
            onnx = folder / f"onnx-{precision}"
            peer = {"precision": precision, "environment": {}, "intra_threads": 1, **layout}
            routes += [
                (Contestant(name, "translating:translator", {"precision": precision}), Path(workload["model"])),
                (Contestant(f"CTranslate2 {precision}", "translating:ctranslate2", peer), converted[precision]),
                (Contestant(f"onnxruntime, {precision}", "translating:onnxruntime", {"folder": str(onnx)}), onnx),
            ]
            if at_once == 1 and has_chromium():
                browser = Contestant(f"Chromium, {precision}", "in_browser:transformers_js", {"folder": str(onnx)})
                routes.append((browser, onnx))
        result = _event([contestant for contestant, _ in routes], workload, rounds, at_once, folder)
        for contestant, deployed in routes:
            result[contestant.name]["megabytes"] = sum(path.stat().st_size for path in deployed.rglob("*")) / 1e6
        events[f"Deployed, {label}"] = result
    return events
