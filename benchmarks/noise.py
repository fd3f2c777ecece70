"""How well cleaning finds noise: python -m benchmarks.noise DATA [--train FOLDER --steps N]

It spoils 40% of Multi30k, and counts what is dropped of that and of clean corpora. With --train, it also trains on the
good pairs alone, and on all pairs with and without cleaning, and scores each model on the validation set.
"""

import argparse
import random
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from vanilla_training import train
from vanilla_training.corpus.noise.verdicts import reasons_to_drop
from vanilla_training.evaluation.metrics import score

from vanilla_transformer import Translator
from vanilla_transformer.corpora.sources import open_corpus
from vanilla_transformer.io.pairs import Pair, Report, Selection

from .common import table

GOOD, BLOCK = "good", 50
SHARES = {"misaligned": 0.12, "copied": 0.09, "in French": 0.06, "cut off": 0.08}  # and 5% are shifted in blocks
CLEAN = {"multi30k/train": ("en", "de"), "tatoeba-fr-en/train": ("fr", "en"), "en-ja/train": ("en", "ja")}
CLEAN |= {f"americasnlp/es-{language}/train": ("es", language) for language in ("bzd", "hch", "shp")}
TICO_MISALIGNED = {*range(462, 736), *range(1086, 1096), *range(1107, 1122)}


def read(path: Path, *languages: str) -> list[Pair]:
    return list(open_corpus(path, Selection(*languages)).pairs(Report()))


def spoilt(pairs: Sequence[Pair], french: Sequence[str], seed: int) -> tuple[list[Pair], list[str]]:
    """Gives the pairs, and the kind of each."""
    generator, new, kinds = random.Random(seed), list(pairs), [GOOD] * len(pairs)
    for start in generator.sample(range(0, len(pairs) - BLOCK, BLOCK), len(pairs) // BLOCK // 20):
        for row in range(start, start + BLOCK):
            new[row], kinds[row] = Pair(pairs[row].source, pairs[row + 1].target), "shifted"
    free = generator.sample([row for row, kind in enumerate(kinds) if kind == GOOD], kinds.count(GOOD))
    for kind, share in SHARES.items():
        for row in (free.pop() for _ in range(int(share * len(pairs)))):
            source, words = pairs[row].source, pairs[row].target.split()
            targets = {
                "misaligned": generator.choice(pairs).target,
                "copied": source,
                "in French": generator.choice(french),
                "cut off": " ".join(words[: max(1, int(len(words) * generator.uniform(0.3, 0.6)))]),
            }
            new[row], kinds[row] = Pair(source, targets[kind]), kind
    return new, kinds


def dropped(name: str, pairs: list[Pair], kinds: Sequence[str], *languages: str) -> list[list[str]]:
    selection = Selection(*languages)
    reasons = reasons_to_drop(open_corpus(pairs, selection), selection, Report())
    found = Counter(kind for kind, reason in zip(kinds, reasons, strict=False) if reason)
    return [[name, kind, f"{count:,}", f"{found[kind] / count:.2%}"] for kind, count in Counter(kinds).items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--train", type=Path, metavar="FOLDER")
    parser.add_argument("--steps", type=int, default=600)
    arguments = parser.parse_args()
    data = arguments.data
    french = [pair.source for pair in read(data / "tatoeba-fr-en/train", "fr", "en")]
    noisy, kinds = spoilt(read(data / "multi30k/train", "en", "de"), french, seed=1)
    rows = dropped("Multi30k, spoilt", noisy, kinds, "en", "de")
    tico = read(data / "formats/tico19.en-fr.tmx", "en", "fr")
    tico_kinds = ["misaligned" if number in TICO_MISALIGNED else GOOD for number in range(1, len(tico) + 1)]
    rows += dropped("TICO-19", tico, tico_kinds, "en", "fr")
    for name, languages in CLEAN.items():
        pairs = read(data / name, *languages)
        rows += dropped(name, pairs, ["all"] * len(pairs), *languages)
    print(table(["Corpus", "Kind", "Pairs", "Dropped as noise"], rows), flush=True)
    if not arguments.train:
        return

    good, valid = (
        [pair for pair, kind in zip(noisy, kinds, strict=True) if kind == GOOD],
        read(data / "multi30k/valid", "en", "de"),
    )
    runs = {"good": (good, False), "cleaned": (noisy, True), "spoilt": (noisy, False)}
    for name, (pairs, drop_noise) in runs.items():
        settings = {"max_steps": arguments.steps, "drop_noise": drop_noise, "source_lang": "en", "target_lang": "de"}
        train(pairs, arguments.train / name, valid=valid, **settings)
        found = Translator.from_pretrained(arguments.train / name).translate_quietly(pair.source for pair in valid)
        print(f"{name}: BLEU {score(found, [pair.target for pair in valid], 'de')['bleu']:.2f}", flush=True)


if __name__ == "__main__":
    main()
