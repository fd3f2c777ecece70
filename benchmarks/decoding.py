"""The decoding part of the speed benchmark: ours beside Marian, and beside CTranslate2 at its best."""

import importlib.util
import itertools
import sys
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
from vanilla_training.evaluation.metrics import bleu_for

from vanilla_transformer.convert.ct2 import export_ctranslate2
from vanilla_transformer.convert.marian import export_marian
from vanilla_transformer.decoding.quick_start import open_for_engine
from vanilla_transformer.model.beam import Beam, Prefix

from .decoders import BEAM_SIZE, Batch, request_for
from .race import Contestant, Result, race, started, summarised
from .workloads import Size, in_rounds

# Timed rounds, then in each round the batches of 32 and the single sentences.
EFFORT = {"tiny": (5, 6, 40), "base": (3, 2, 2)}
BYTES = {"fp32": 4, "int8": 1}
SQUARE, REPEATS, NEAR = 1024, 20, 1.3


def ctranslate2_finalists(
    function: str, workload: dict[str, Any], folder: Path, warm_up: list[Any], batches: list[Any], is_batched: bool
) -> list[Contestant]:
    """Each setting gets a trial on `batches`. Those near the fastest of their precision go on to the race."""
    threads = workload["threads"]
    layouts = {f"{threads} threads": {"intra_threads": threads}}
    if is_batched:
        layouts["a batch per core"] = {"intra_threads": 1, "inter_threads": threads}
    else:
        layouts["1 thread"] = {"intra_threads": 1}
    libraries = {"MKL": {"CT2_USE_MKL": "1"}, "oneDNN": {"CT2_USE_MKL": "0"}}
    if torch.backends.cpu.get_cpu_capability() == "AVX512":  # its own kernels use that only if told to
        libraries |= {f"{name}, AVX-512": {**own, "CT2_FORCE_CPU_ISA": "AVX512"} for name, own in libraries.items()}
    finalists = []
    for precision in BYTES:
        trials = []
        for layout, library in itertools.product(layouts, libraries):
            options = {"precision": precision, "environment": libraries[library], **layouts[layout]}
            contestant = Contestant(f"CTranslate2 {precision} ({layout}, {library})", function, options)
            with started([contestant], workload, folder) as (worker,):
                worker.run(warm_up)
                trials.append((worker.run(batches)["seconds"], contestant))
            print(f"Trial of {contestant.name}: {trials[-1][0]:.2f} s", file=sys.stderr)
        finalists += [one for seconds, one in trials if seconds <= NEAR * min(seconds for seconds, _ in trials)]
    return finalists


def with_fastest_ctranslate2(result: Result) -> Result:
    """Of its finalists, one stays for each precision."""
    slower = []
    for precision in BYTES:
        finalists = [name for name in result if name.startswith(f"CTranslate2 {precision}")]
        slower += sorted(finalists, key=lambda name: median(result[name]["rates"]))[:-1]
    return {name: own for name, own in result.items() if name not in slower}


def _plan(size: Size, batch_size: int, count: int, rounds: int) -> tuple[list[list[Batch]], list[int]]:
    """Each round's batches, and the timed rows. With random weights, a round's batches share their fixed length."""
    together = 1 if size.is_trained or batch_size == 1 else count
    groups = size.decoding_rows((rounds + 1) * count // together, batch_size * together)
    batches = [
        (part, length)
        for sources, length in map(size.decoding_batch, groups)
        for part in in_rounds(sources, batch_size)
    ]
    return in_rounds(batches, count), [row for group in groups[count // together :] for row in group]


def _work(size: Size, model: Path, rounds: list[list[Batch]]) -> list[tuple[int, int]]:
    """For each round: the arithmetic of our products with weights, and the weights read if each sentence runs alone."""
    engine, open_at_each_step = open_for_engine(model, int8=False).engine, []

    class Counting(Beam):
        def propose(self, log_probs: np.ndarray) -> list[Prefix]:
            open_at_each_step.append(len(self.open))
            totals = (log_probs + [[prefix.log_probability] for prefix in self.open]).ravel()
            best = sorted(totals.argpartition(-2 * BEAM_SIZE)[-2 * BEAM_SIZE :].tolist(), key=lambda at: -totals[at])
            return self.extensions(totals[best].tolist(), best, log_probs.shape[1])

    (per_source, per_target), work = size.weights_per_token, []
    for batches in rounds:
        open_at_each_step.clear()
        for sources, length in batches:
            engine.search_with(sources, request_for(length), [Counting] * len(sources))
        sources = [source for batch in batches for source in batch[0]]
        flops = 2 * (sum(map(len, sources)) * per_source + sum(open_at_each_step) * per_target)
        work.append((flops, len(sources) * per_source + len(open_at_each_step) * per_target))
    return work


def _event(size: Size, workload: dict[str, Any], folder: Path, batch_size: int, count: int) -> Result:
    rounds = EFFORT[size.name][0]
    plan, rows = _plan(size, batch_size, count, rounds)
    names = {"fp32": "Ours", "int8": "Ours, int8"}
    contestants = [Contestant(name, "decoders:native", {"precision": precision}) for precision, name in names.items()]
    if size.is_trained:
        contestants.append(Contestant("Ours, length penalty 0.6", "decoders:native", {"penalty": 0.6}))
    contestants += [Contestant("Ours, on torch", "decoders:on_torch"), Contestant("Marian", "decoders:marian")]
    if (folder / "ctranslate2").exists():
        warm_up = [(sources, 2) for sources, _ in plan[0][: workload["threads"]]]
        contestants += ctranslate2_finalists("decoders:ctranslate2", workload, folder, warm_up, plan[0], batch_size > 1)
    # Batches are bound by arithmetic, and a single sentence by reading the weights at each step.
    sizes = {precision: size.weights_per_token[1] * width for precision, width in BYTES.items()}
    limits = [
        Contestant(precision, "trainers:matrix_products", {"precision": precision})
        if batch_size > 1
        else Contestant(precision, "decoders:reading", {"size": sizes[precision]})
        for precision in BYTES
    ]
    with started(contestants + limits, {**workload, "square": SQUARE}, folder) as workers:
        answers = race({one: [[0] * REPEATS] * len(plan) if one.name in BYTES else plan for one in workers})

    expected, result = [row for answer in answers["Ours"] for row in answer["outputs"]], {}
    for contestant in contestants:
        timed = answers[contestant.name]
        outputs = [row for answer in timed for row in answer["outputs"]]
        own = summarised(timed, [sum(map(len, answer["outputs"])) for answer in answers["Ours"]])
        own["same"] = f"{sum(a == b for a, b in zip(expected, outputs, strict=True))}/{len(outputs)}"
        if size.is_trained:
            texts = size.tokenizer.batch_decode(outputs, skip_special_tokens=True)
            own["bleu"] = bleu_for("de").corpus_score(texts, [[size.decoding.pairs[row].target for row in rows]]).score
        result[contestant.name] = own
    flops, weights = zip(*_work(size, folder / "ours", plan[1:]), strict=True)
    for precision, name in names.items():
        used, most, unit = (
            (flops, 2 * SQUARE**3, "GOP/s")
            if batch_size > 1
            else ([count * BYTES[precision] for count in weights], sizes[precision], "GB/s")
        )
        limit = summarised(answers[precision], [most * REPEATS] * rounds)["rates"]
        result[name] |= {"used": summarised(answers[name], used)["rates"], "limit": limit, "unit": unit}
    return with_fastest_ctranslate2(result)


def decoding(size: Size, workload: dict[str, Any], folder: Path) -> dict[str, Result]:
    size.model.save_pretrained(folder / "ours")
    size.tokenizer.save_pretrained(folder / "ours")
    export_marian(size.model, size.tokenizer, folder / "marian")
    if importlib.util.find_spec("ctranslate2"):
        export_ctranslate2(size.model, size.tokenizer, folder / "ctranslate2")
    workload = {**workload, "model": str(folder / "ours"), "exports": str(folder)}
    _, batches, singles = EFFORT[size.name]
    return {
        f"Beam 4, {label}, {size.name}": _event(size, workload, folder, batch_size, count)
        for label, batch_size, count in (("batch 32", 32, batches), ("one sentence", 1, singles))
    }
