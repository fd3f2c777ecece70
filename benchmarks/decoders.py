"""Decoding contestants, all with beam 4. Each gives a function from batches to rows of token ids.

A batch is [sources, length]. Untrained weights never end a sentence, so they get a fixed length.
The three toolkits have different length penalties; with none, they search for the same thing.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from .worker import padded

BEAM_SIZE, MAX_TOKENS, END = 4, 80, 2
Batch = tuple[list[list[int]], int | None]
Run = Callable[[list[Batch]], list[list[int]]]


def _settings(length: int | None, penalty: float = 0.0) -> dict[str, Any]:
    limits = {"max_new_tokens": length or MAX_TOKENS, "min_new_tokens": length or 0}
    return {"num_beams": BEAM_SIZE, "length_penalty": penalty, **limits}


def _generating(model: Any, penalty: float = 0.0, two_at_once: bool = False) -> Run:
    from vanilla_transformer.decoding.batches import side_by_side
    from vanilla_transformer.speed.allocator import keep_freed_memory

    keep_freed_memory()
    model.generation_config.max_length = None

    def generate(batch: Batch) -> list[list[int]]:
        ids = padded(batch[0], 0, model.device)
        rows = model.generate(input_ids=ids, attention_mask=ids.ne(0), **_settings(batch[1], penalty))[:, 1:].tolist()
        return [row[: row.index(END)] if END in row else row for row in rows]

    def run(batches: list[Batch]) -> list[list[int]]:
        results = side_by_side(generate, batches, model) if two_at_once else map(generate, batches)
        return [row for rows in results for row in rows]

    return run


def ours(
    workload: dict[str, Any],
    precision: str = "fp32",
    cuda_graphs: bool = False,
    penalty: float = 0.0,
    two_at_once: bool = False,
) -> Run:
    """`two_at_once` is how `Translator` and the translate command work through many batches of a narrow model."""
    from vanilla_transformer.decoding.inference import prepare_for_inference
    from vanilla_transformer.hub.loading import load_model

    model = prepare_for_inference(load_model(workload["model"])[0], precision, workload["device"], cuda_graphs)
    return _generating(model, penalty, two_at_once)


def marian(workload: dict[str, Any]) -> Run:
    from transformers import MarianMTModel

    model = MarianMTModel.from_pretrained(Path(workload["exports"], "marian"))
    return _generating(model.to(workload["device"]))


def ctranslate2(workload: dict[str, Any], precision: str, side_by_side: bool = False) -> Run:
    """`side_by_side` gives each thread a batch of its own, as CTranslate2 advises for large files."""
    import json

    from ctranslate2 import Translator

    folder, threads = Path(workload["exports"], "ctranslate2"), workload["threads"]
    tokens = json.loads((folder / "shared_vocabulary.json").read_bytes())
    ids = {token: index for index, token in enumerate(tokens)}
    parallelism = {"inter_threads": threads, "intra_threads": 1} if side_by_side else {"intra_threads": threads}
    translator = Translator(str(folder), workload["device"], compute_type=precision, **parallelism)

    def run(batches: list[Batch]) -> list[list[int]]:
        pending = [
            translator.translate_batch(
                [[tokens[index] for index in source] for source in sources],
                beam_size=BEAM_SIZE,
                length_penalty=0,
                max_decoding_length=length or MAX_TOKENS,
                min_decoding_length=length or 0,
                asynchronous=True,
            )
            for sources, length in batches
        ]
        return [[ids[token] for token in result.result().hypotheses[0]] for batch in pending for result in batch]

    return run
