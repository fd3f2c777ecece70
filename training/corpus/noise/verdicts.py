"""Judges each pair of a corpus once, and keeps the verdicts in the cache."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tqdm import tqdm

from vanilla_transformer.corpora.sources import Corpus
from vanilla_transformer.errors import UserError
from vanilla_transformer.hub.cache import cached_folder
from vanilla_transformer.io.pairs import Pair, Report, Selection

from ..sampling import sample
from .detector import REASONS, Detector, Noise, is_copy
from .swapped import is_swapped

# Raise this when the detector gives other results. A stopped run would then go on with other pairs.
VERSION = 2
_FEWEST_PAIRS, _SAMPLE_PAIRS = 300, 30_000  # to learn from
_MOST_COPIES = 0.5  # of a corpus; with more, copying is part of its task, as between two spellings of a language
_UNRELATED = "its words do not show which pairs belong together, so none is dropped as misaligned; is one side shifted?"


def reasons_to_drop(corpus: Corpus, selection: Selection, report: Report, quiet: bool = False) -> Iterator[str | None]:
    """Gives one for each pair of the corpus, or None. A corpus that is too small to learn from has none."""
    languages = selection.languages[::-1] if corpus.reverses else selection.languages
    corpus = corpus.reverses or corpus

    def pairs(task: str) -> Iterator[Pair]:
        read = tqdm(corpus.pairs(Report()), f"{task} {corpus.name}", unit=" pairs", delay=3, disable=quiet or None)
        return (Pair(source.strip(), target.strip()) for source, target in read)

    def write(folder: Path) -> None:
        some = list(dict.fromkeys(sample(filter(all, pairs("Reading")), _SAMPLE_PAIRS, seed=0)))
        verdicts, notes = np.zeros(0, np.uint8), []
        copies = sum(map(is_copy, some))
        different = min(len({pair[side] for pair in some if not is_copy(pair)}) for side in (0, 1))
        if different >= _FEWEST_PAIRS and copies < _MOST_COPIES * len(some):
            if is_swapped(some, languages):
                raise UserError(
                    f"{corpus.name}: the side named {languages[0]} seems to be in {languages[1]}, or the other way "
                    "round. Swap the files or the columns. If they are right, --no-clean turns this check off."
                )
            detector = Detector(some)
            verdicts, notes = detector.judge(pairs("Checking")), [] if detector.sides_are_related else [_UNRELATED]
        np.save(folder / "verdicts.npy", verdicts)
        (folder / "notes.json").write_text(json.dumps(notes))

    inputs = [VERSION, corpus.digest, corpus.kind, languages, selection.columns]
    folder = cached_folder("corpora", "noise", inputs, write)
    for note in json.loads((folder / "notes.json").read_bytes()):
        report.note(note)
    reasons = [REASONS.get(noise) for noise in Noise]
    return itertools.chain(map(reasons.__getitem__, np.load(folder / "verdicts.npy").tobytes()), itertools.repeat(None))
