"""Tagged back-translation (Sennrich et al., 2016; Caswell et al., 2019)."""

import dataclasses

from vanilla_transformer.corpora.sources import in_memory
from vanilla_transformer.decoding.options import SearchOptions
from vanilla_transformer.translator import Translator

from ..settings.job import Job
from ..trainer import Run
from .synthetic import translated

# Shares of --max-minutes: the reverse model has ended by the first, and its translating by the second.
_REVERSE_ENDS, _TRANSLATING_ENDS = 0.3, 0.5


def add_back_translations(run: Run) -> None:
    assert run.monolingual is not None
    (real,), stages, ranks = run.mixture.parts, run.stages, run.ranks
    backwards, folder = real.selection.languages[::-1], stages.folder / "reverse"
    validation = in_memory("the validation set", lambda _: real.validation)
    ranks.say("\n".join(run.monolingual.report))
    run.begin_stages()
    if not stages.facts.get("reverse"):
        minutes, settings = run.plan.recipe.run.max_minutes, {**run.job.settings, "drop_validation_pairs": True}
        settings |= {"max_minutes": minutes and _REVERSE_ENDS * minutes, "freeze_embeddings": False}
        corpora = [corpus.reversed() for corpus in real.corpora]
        job = Job(corpora, folder, [validation.reversed()], *backwards, weights=real.weights, settings=settings)
        ranks.say(f"First the reverse model, in {folder}.")
        with (reverse := Run(job, ranks, stages.started)).claimed():
            outcome = reverse.train()
        ranks.say("\n".join(outcome.report.splitlines()[:2]))
        stages.note("reverse", "finished", outcome.seconds)

    def load() -> Translator:
        reverse = Translator.from_pretrained(folder, device=ranks.accelerator.device)
        return reverse.searching_with(SearchOptions(consensus_samples=0))  # too slow for this

    if made := translated(run, "back-translations", run.monolingual, backwards, load, _TRANSLATING_ENDS):
        part = dataclasses.replace(
            real, corpora=[made.reversed()], weights=[1.0], valid=validation, is_back_translated=True, is_synthetic=True
        )
        run.mixture = dataclasses.replace(run.mixture, parts=[real, part])
