"""Contestants that do what users call for: strings in, strings out. The beam is 4, unless the workload has one."""

import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .decoders import BEAM_SIZE, MAX_TOKENS

BATCH_SIZE = 32
Run = Callable[[list[list[str]]], list[str]]  # each inner list is one call


def translator(workload: dict[str, Any], precision: str) -> Run:
    """With all its defaults: the model's length penalty, the handling of text, and the checks."""
    from vanilla_transformer import Translator

    warnings.simplefilter("ignore")
    beam_size = workload.get("beam_size", BEAM_SIZE)
    translate = Translator.from_pretrained(workload["model"], precision=precision, beam_size=beam_size).translate
    return lambda calls: [text for texts in calls for text in translate(texts)]


def ctranslate2(workload: dict[str, Any], precision: str, environment: dict[str, str], **threads: int) -> Run:
    """It sorts and batches by itself. The bare tokenizer is faster than that of transformers."""
    os.environ.update(environment)
    from ctranslate2 import Translator
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(Path(workload["model"], "tokenizer.json")))
    folder = str(Path(workload["exports"], "ctranslate2"))
    model = Translator(folder, compute_type=precision.replace("fp", "float"), **threads)

    def translate(texts: list[str]) -> list[str]:
        encodings = tokenizer.encode_batch(texts) if texts[1:] else [tokenizer.encode(texts[0])]
        results = model.translate_batch(
            [own.tokens for own in encodings], beam_size=workload.get("beam_size", BEAM_SIZE), max_batch_size=BATCH_SIZE
        )
        return [tokenizer.decoder.decode(result.hypotheses[0]) for result in results]

    return lambda calls: [text for texts in calls for text in translate(texts)]


def onnxruntime(workload: dict[str, Any], folder: str) -> Run:
    """A call's sentences go in batches of similar length."""
    from .onnx_greedy import OnnxTranslator

    model = OnnxTranslator(Path(folder), workload["threads"])

    def translate(texts: list[str]) -> list[str]:
        ordered, found = sorted(texts, key=len), {}
        for start in range(0, len(texts), BATCH_SIZE):
            batch = ordered[start : start + BATCH_SIZE]
            found |= zip(batch, model.translate(batch), strict=True)
        return [found[text] for text in texts]

    return lambda calls: [text for texts in calls for text in translate(texts)]


def generate(workload: dict[str, Any], as_marian: bool) -> Run:
    """As any script does it. The two length penalties differ, so both run with none."""
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    import vanilla_transformer  # noqa: F401

    tokenizer = AutoTokenizer.from_pretrained(workload["model"])
    model = AutoModelForSeq2SeqLM.from_pretrained(
        Path(workload["exports"], "marian") if as_marian else workload["model"]
    )
    model.generation_config.max_length = None

    def translate(texts: list[str]) -> list[str]:
        batch = tokenizer(texts, padding=True, return_tensors="pt")
        rows = model.generate(**batch, num_beams=BEAM_SIZE, length_penalty=0.0, max_new_tokens=MAX_TOKENS)
        return tokenizer.batch_decode(rows, skip_special_tokens=True)

    return lambda calls: [text for texts in calls for text in translate(texts)]
