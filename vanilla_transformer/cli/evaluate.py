import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from ..bundled import bundled_model_path
from ..errors import UserError
from ..io.languages import require_languages
from ..io.lines import read_lines
from .options import (
    CORPUS_HELP,
    AsJson,
    Backend,
    BatchSize,
    BeamSize,
    Columns,
    Device,
    Model,
    Precision,
    Raw,
    SourceLang,
    TargetLang,
    column_names,
)


def evaluate(
    model: Model = None,
    test: Annotated[str | None, typer.Option(metavar="CORPUS", help=CORPUS_HELP)] = None,
    hypotheses: Annotated[Path | None, typer.Option(metavar="FILE", help="Translations, one on each line.")] = None,
    references: Annotated[Path | None, typer.Option(metavar="FILE", help="Their references, line by line.")] = None,
    source_lang: SourceLang = None,
    target_lang: TargetLang = None,
    columns: Columns = None,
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
) -> None:
    """Score a model on a test corpus, or a file of translations, with sacreBLEU's BLEU and chrF."""
    modules = {}
    if metric:
        from vanilla_training.evaluate_modules import load_metric

        modules = {name: load_metric(name) for name in metric}
    if hypotheses and references and not test and not model:
        found, wanted = list(read_lines(hypotheses)), list(read_lines(references))
        if len(found) != len(wanted):
            raise UserError(f"{hypotheses} has {len(found)} lines but {references} has {len(wanted)}; they must match.")
    elif test and not hypotheses and not references:
        from vanilla_training.corpus.sources import open_corpus

        from ..io.pairs import Report, Selection
        from ..text.translator import Translator

        translator = Translator.from_pretrained(
            model or bundled_model_path(),
            device=device,
            precision=precision,
            beam_size=beam_size,
            batch_size=batch_size,
            raw=raw,
            backend=backend,
        )
        config, report = translator._config, Report()
        source_lang, target_lang = require_languages(
            source_lang or config.source_lang, target_lang or config.target_lang
        )
        pairs = list(
            open_corpus(test, Selection(source_lang, target_lang, column_names(columns)), "test").pairs(report)
        )
        results = translator.translate_with_details(pair.source for pair in pairs)
        doubts = [f"Warning: pair {n}: {warning}" for n, result in enumerate(results, 1) for warning in result.warnings]
        for remark in report.remarks() + doubts:
            print(remark, file=sys.stderr)
        found, wanted = [result.translations[0].text for result in results], [pair.target for pair in pairs]
    else:
        raise UserError("Give either [MODEL] --test CORPUS, or --hypotheses FILE --references FILE.")

    from vanilla_training.metrics import score

    scores = score(found, wanted, target_lang)
    others = {name: compute(found, wanted) for name, compute in modules.items()}
    if as_json:
        print(json.dumps(scores | ({"metrics": others} if others else {})))
    else:
        print(f"BLEU {scores['bleu']:.2f}  {scores['signature']}")
        print(f"chrF {scores['chrf']:.2f}  {scores['chrf_signature']}")
        for name, values in others.items():
            print(f"{name} {json.dumps(values)}")
        print(f"{scores['sentences']:,} sentences")
