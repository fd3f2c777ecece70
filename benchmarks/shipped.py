"""BLEU of one model by each way in which it can be run: python -m benchmarks.shipped MODEL CORPUS [--skip 462-735 ...]

Only the first way uses this package's text handling. All search with the model's own beam.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import ctranslate2
from sacrebleu import BLEU
from transformers import AutoModel, AutoTokenizer

from vanilla_transformer import Translator
from vanilla_transformer.model.pipeline_translation import TranslationPipeline

from .quality import numbers_in, read_pairs

BATCH_SIZE = 32


def by_generate(name: str, sources: list[str]) -> list[str]:
    model, tokenizer = AutoModel.from_pretrained(name), AutoTokenizer.from_pretrained(name)
    texts = []
    for start in range(0, len(sources), BATCH_SIZE):
        batch = tokenizer(sources[start : start + BATCH_SIZE], padding=True, return_tensors="pt")
        texts += tokenizer.batch_decode(model.generate(**batch), skip_special_tokens=True)
    return texts


def by_saved_pipeline(name: str, sources: list[str]) -> list[str]:
    translate = TranslationPipeline(AutoModel.from_pretrained(name), AutoTokenizer.from_pretrained(name), device="cpu")
    return [result["translation_text"] for result in translate(sources, batch_size=BATCH_SIZE)]


def by_ctranslate2(name: str, sources: list[str]) -> list[str]:
    """As the manual's example does it."""
    with tempfile.TemporaryDirectory() as folder:
        export = [
            sys.executable,
            "-m",
            "vanilla_transformer",
            "export",
            name,
            "--to",
            "ctranslate2",
            "--output",
            folder,
        ]
        subprocess.run(export, check=True, capture_output=True)
        tokenizer = AutoTokenizer.from_pretrained(Path(folder, "tokenizer"))
        rows = [tokenizer.tokenize(source, add_special_tokens=True) for source in sources]
        beam_size = AutoModel.from_pretrained(name).generation_config.num_beams or 1
        results = ctranslate2.Translator(folder).translate_batch(rows, beam_size=beam_size, max_batch_size=BATCH_SIZE)
    return [tokenizer.convert_tokens_to_string(result.hypotheses[0]) for result in results]


WAYS = {
    "translate": lambda name, sources: Translator.from_pretrained(name).translate_quietly(sources),
    "The saved pipeline": by_saved_pipeline,
    "generate()": by_generate,
    "CTranslate2": by_ctranslate2,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("corpus")
    parser.add_argument("--skip", nargs="*", type=numbers_in, default=[], help="Pairs to leave out, counted from 1.")
    arguments = parser.parse_args()
    pairs = read_pairs(arguments.corpus, AutoModel.from_pretrained(arguments.model).config, arguments.skip)
    pairs.sort(key=lambda pair: len(pair.source))  # batches then have little padding
    for way, translate in WAYS.items():
        texts = translate(arguments.model, [pair.source for pair in pairs])
        print(f"{way}: {BLEU().corpus_score(texts, [[pair.target for pair in pairs]]).score:.2f}", flush=True)
    print(f"{len(pairs):,} pairs")


if __name__ == "__main__":
    main()
