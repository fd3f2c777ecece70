"""Decoding contestants, all with beam 4. Each gives a function from batches to rows of token ids.

A batch is [sources, length]. Untrained weights never end a sentence, so they get a fixed length.
The three toolkits have different length penalties; with none, they search for the same thing.
"""

import json
import os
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


def _generating(model: Any) -> Run:
    from vanilla_transformer.machine.allocator import keep_freed_memory

    keep_freed_memory()
    model.generation_config.max_length = model.generation_config.min_length = None

    def generate(batch: Batch) -> list[list[int]]:
        ids = padded(batch[0], 0, model.device)
        rows = model.generate(input_ids=ids, attention_mask=ids.ne(0), **_settings(batch[1]))[:, 1:].tolist()
        return [row[: row.index(END)] if END in row else row for row in rows]

    return lambda batches: [row for batch in batches for row in generate(batch)]


def request_for(length: int | None, penalty: float = 0.0) -> Any:
    from vanilla_transformer.model.request import Request

    return Request.resolve(None, None, {"eos_token_id": END, "decoder_start_token_id": 1, **_settings(length, penalty)})


def native(workload: dict[str, Any], precision: str = "fp32", penalty: float = 0.0) -> Run:
    """As `Translator` does, it hands over many batches at once. A single sentence is a call of its own."""
    from vanilla_transformer.decoding.quick_start import open_for_engine

    engine = open_for_engine(Path(workload["model"]), precision == "int8").engine

    def run(batches: list[Batch]) -> list[list[int]]:
        size = max(len(sources) for sources, _ in batches)
        calls = batches if size == 1 else [([row for sources, _ in batches for row in sources], batches[0][1])]
        found = [
            best for sources, length in calls for (best,) in engine.search(sources, request_for(length, penalty), size)
        ]
        return [[token for token in best.tokens if token != END] for best in found]

    return run


def on_torch(workload: dict[str, Any], precision: str = "fp32", cuda_graphs: bool = False) -> Run:
    from vanilla_transformer.decoding.inference import load_for_inference
    from vanilla_transformer.decoding.options import LoadOptions

    options = LoadOptions("torch", precision, workload["device"], cuda_graphs)
    return _generating(load_for_inference(workload["model"], options)[0])


def marian(workload: dict[str, Any]) -> Run:
    from transformers import MarianMTModel

    model = MarianMTModel.from_pretrained(Path(workload["exports"], "marian"))
    return _generating(model.to(workload["device"]))


def ctranslate2(workload: dict[str, Any], precision: str, environment: dict[str, str], **threads: int) -> Run:
    os.environ.update(environment)
    from ctranslate2 import Translator

    folder = Path(workload["exports"], "ctranslate2")
    tokens = json.loads((folder / "shared_vocabulary.json").read_bytes())
    ids = {token: index for index, token in enumerate(tokens)}
    translator = Translator(str(folder), workload["device"], compute_type=precision.replace("fp", "float"), **threads)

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


def reading(workload: dict[str, Any], size: int) -> Callable[[list[int]], None]:
    """The limit for a single sentence: `size` bytes, added up again and again."""
    import torch

    numbers = torch.ones(size // 4)

    def run(repeats: list[int]) -> None:
        for _ in repeats:
            numbers.sum()

    return run
