import itertools
import json
import math
import sys
from typing import Annotated

import typer

from ..bundled import bundled_model_path
from ..io.directions import corpus_direction
from ..io.languages import require_languages
from ..io.pairs import Report, Selection, column_names
from .options import CORPUS_HELP, Backend, Columns, Device, Model, Precision, SourceLang, TargetLang, TrustRemoteCode

_WINDOW_PAIRS = 1024


def score(
    corpus: Annotated[str, typer.Option("--corpus", metavar="CORPUS", help=CORPUS_HELP)],
    model: Model = None,
    min_confidence: Annotated[float, typer.Option(min=0, max=1, help="Leave out the pairs below this.")] = 0.0,
    alignment: Annotated[bool, typer.Option("--alignment", help="Add approximate links between the words.")] = False,
    source_lang: SourceLang = None,
    target_lang: TargetLang = None,
    columns: Columns = None,
    precision: Precision = "fp32",
    device: Device = None,
    backend: Backend = None,
    trust_remote_code: TrustRemoteCode = False,
) -> None:
    """Say how likely the model finds each pair of a corpus. The output is itself a corpus, in JSON Lines."""
    from tqdm import tqdm

    from ..corpora.sources import open_corpus
    from ..translator import Translator

    translator = Translator.from_pretrained(
        model or bundled_model_path(),
        device=device,
        precision=precision,
        backend=backend,
        trust_remote_code=trust_remote_code,
    )
    config, report = translator.config, Report()
    languages = require_languages(*corpus_direction(config, source_lang, target_lang))
    translator = translator.for_corpus(*languages)
    pairs = open_corpus(corpus, Selection(*languages, column_names(columns))).pairs(report)
    pairs = iter(tqdm(pairs, unit=" pairs", delay=2, disable=None))
    while window := list(itertools.islice(pairs, _WINDOW_PAIRS)):
        sources, targets = zip(*window, strict=True)
        for pair, scored in zip(window, translator.score(sources, targets, alignment=alignment), strict=True):
            confidence = math.exp(scored.log_probability / len(scored.confidences or ()))
            if confidence < min_confidence:
                report.dropped["below --min-confidence"] += 1
                continue
            scores = {"score": scored.score, "log_probability": scored.log_probability, "confidence": confidence}
            links = {"alignment": scored.alignment} if alignment else {}
            print(json.dumps({"translation": dict(zip(languages, pair, strict=True)), **scores, **links}))
    print("\n".join(report.lines()), file=sys.stderr)
