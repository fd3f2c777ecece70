"""Sequence-level distillation (Kim and Rush, 2016) into a student with a shallow decoder (Kasai et al., 2021)."""

import dataclasses
import time
from collections.abc import Iterator

from vanilla_transformer.corpora.sources import in_memory
from vanilla_transformer.io.directions import matching
from vanilla_transformer.io.pairs import Report
from vanilla_transformer.translator import Translator

from ..corpus.clean import Cleaner
from ..corpus.prepare import Preparation
from ..evaluation.metrics import score
from ..trainer import Run
from .synthetic import translated

_TRANSLATING_ENDS = 0.4  # a share of --max-minutes
_TIMED_PAIRS = 1000


def _sources(part: Preparation) -> Iterator[str]:
    held_out = {pair.source for pair in part.validation}
    cleaner = Cleaner(part.recipe.data)
    pairs = (pair for corpus in part.corpora for pair in part.cleaned(corpus, cleaner, Report(), "Reading"))
    return (pair.source for pair in pairs if pair.source not in held_out)


def use_teachers_translations(run: Run, teacher: Translator) -> None:
    """They replace the targets of the training corpus. The validation set keeps its own."""
    real, parts = run.mixture.parts, []
    for part in real:
        matching(teacher.config, *part.selection.languages)
    run.begin_stages()
    for number, part in enumerate(real, 1):
        key, deadline = f"teacher-{number}", _TRANSLATING_ENDS * number / len(real)
        corpus = translated(run, key, _sources(part), part.selection.languages, lambda: teacher, deadline)
        if corpus is None:
            parts.append(part)
            continue
        valid = part.valid or in_memory("the training corpus", lambda _: part.validation)  # noqa: B023
        corpus = dataclasses.replace(corpus, name="the teacher's translations")
        parts.append(
            dataclasses.replace(part, corpora=[corpus], weights=[1.0], valid=valid, mirror=None, is_synthetic=True)
        )
    run.mixture = dataclasses.replace(run.mixture, parts=parts)


def comparison(run: Run, teacher: Translator, student: Translator) -> str:
    """Each searches with its own settings, as `translate` does."""
    lines = [f"{'On validation':16}{'BLEU':>7}{'chrF':>7}{'Sentences/s':>13}"]
    for (source_lang, target_lang), all_pairs in run.mixture.validation.items():
        sources, references = zip(*all_pairs[:_TIMED_PAIRS], strict=True)
        for name, model in (("Teacher", teacher), ("Student", student)):
            translator = model.for_corpus(source_lang, target_lang)
            translator.translate_quietly(sources[:8])  # the first call is slower
            start = time.perf_counter()
            texts = translator.translate_quietly(sources)
            rate, scores = len(texts) / (time.perf_counter() - start), score(texts, references, target_lang)
            label = f"{name} {source_lang}:{target_lang}"
            lines.append(f"{label:16}{scores['bleu']:7.2f}{scores['chrf']:7.2f}{rate:13,.0f}")
    return "\n".join(lines)
