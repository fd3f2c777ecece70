import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from ..bundled import bundled_model_path
from ..errors import UserError
from ..io.lines import read_lines
from ..io.storage import replace_text, require_distinct, require_free
from .matches import MatchCount
from .options import (
    CORPUS_HELP,
    AsJson,
    Backend,
    BatchSize,
    BeamSize,
    Columns,
    Device,
    Ensemble,
    Memories,
    Model,
    Overwrite,
    Precision,
    Raw,
    SourceLang,
    TargetLang,
    TrustRemoteCode,
    refuse_idle,
    require_not_a_memory,
)
from .references import read_test, translations_in

_FOR_A_MODEL = (
    "ensemble",
    "memory",
    "output",
    "beam_size",
    "batch_size",
    "precision",
    "device",
    "backend",
    "raw",
    "trust_remote_code",
)


def evaluate(
    context: typer.Context,
    model: Model = None,
    test: Annotated[str | None, typer.Option(metavar="CORPUS", help=CORPUS_HELP)] = None,
    hypotheses: Annotated[Path | None, typer.Option(metavar="FILE", help="Translations, one on each line.")] = None,
    references: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Their references, line by line. Can be repeated.")
    ] = None,
    source_lang: SourceLang = None,
    target_lang: TargetLang = None,
    columns: Columns = None,
    ensemble: Ensemble = None,
    memory: Memories = None,
    interval: Annotated[bool, typer.Option("--interval", help="Add 95% bootstrap intervals.")] = False,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the model's translations.")] = None,
    overwrite: Overwrite = False,
    beam_size: BeamSize = None,
    batch_size: BatchSize = 32,
    precision: Precision = "fp32",
    device: Device = None,
    backend: Backend = None,
    metric: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A further module for evaluate.load. Can be repeated.")
    ] = None,
    raw: Raw = False,
    as_json: AsJson = False,
    trust_remote_code: TrustRemoteCode = False,
) -> None:
    """Score a model on a test corpus, or a file of translations, with sacreBLEU's BLEU, chrF and chrF++."""
    modules = {}
    if metric:
        from vanilla_training.evaluation.evaluate_modules import load_metric

        modules = {name: load_metric(name) for name in metric}
    if output:
        require_distinct(output, corpus=Path(test or ""))
        require_not_a_memory(output, memory)
        require_free(output, overwrite)
    if hypotheses:
        refuse_idle(context, "--hypotheses", *_FOR_A_MODEL, *(() if test else ("columns",)))
    further: list[list[str]] = []
    if hypotheses and not model and test and not references:
        (_, target_lang), pairs = read_test(test, None, source_lang, target_lang, columns)
        found, wanted = translations_in(hypotheses, test, pairs), [pair.target for pair in pairs]
    elif hypotheses and not model and references and not test:
        found, wanted, *further = (list(read_lines(path)) for path in (hypotheses, *references))
        for path, lines in zip(references, (wanted, *further), strict=True):
            if len(found) != len(lines):
                raise UserError(f"{hypotheses} has {len(found)} lines but {path} has {len(lines)}; they must match.")
    elif test and not hypotheses and not references:
        from vanilla_training.corpus.overlap import count_seen

        from ..translator import Translator

        translator = Translator.from_pretrained(
            [model or bundled_model_path(), *(ensemble or ())],
            device=device,
            precision=precision,
            beam_size=beam_size,
            batch_size=batch_size,
            raw=raw,
            memory=memory,
            backend=backend,
            trust_remote_code=trust_remote_code,
        )
        direction, pairs = read_test(test, translator, source_lang, target_lang, columns)
        for name in filter(None, [model, *(ensemble or ())]):
            if seen := count_seen(Path(name), [pair.source for pair in pairs]):
                overlap = f"{name} was trained on {seen:,} of these {len(pairs):,} sources"
                print(f"Warning: {overlap}, so its scores may be too high.", file=sys.stderr)
        results = translator.for_corpus(*direction).translate_with_details(pair.source for pair in pairs)
        matches = MatchCount()
        for number, result in enumerate(results, 1):
            matches.add(result.matches)
            for warning in result.warnings:
                print(f"Warning: pair {number}: {warning}", file=sys.stderr)
        if memory:
            matches.say()
        found, wanted = [result.translations[0].text for result in results], [pair.target for pair in pairs]
        target_lang = direction[1]
        if output:
            replace_text(output, "".join(text.replace("\n", " ") + "\n" for text in found))
    else:
        raise UserError(
            "Give either [MODEL] --test CORPUS, or --hypotheses FILE with --references FILE or --test CORPUS."
        )

    from vanilla_training.evaluation.metrics import MEASURES, compared, score, signature_key

    if interval:
        (scores,) = compared([found], wanted, target_lang, further)
    else:
        scores = score(found, wanted, target_lang, MEASURES, further)
    scores = {name: value for name, value in scores.items() if value is not None}
    by_sentence = list(map(list, zip(wanted, *further, strict=True))) if further else wanted
    others = {name: compute(found, by_sentence) for name, compute in modules.items()}
    if as_json:
        print(json.dumps(scores | ({"metrics": others} if others else {})))
        return
    for key, name in MEASURES.items():
        spread = f" ± {scores[f'{key}_interval']:.2f}" if interval else ""
        print(f"{name} {scores[key]:.2f}{spread}  {scores[signature_key(key)]}")
    for name, values in others.items():
        print(f"{name} {json.dumps(values)}")
    print(f"{scores['sentences']:,} sentences")
