"""From the plans of texts to their results: search, check the facts, and put the text back together."""

from collections.abc import Sequence

from ..decoding.text_search import TextSearch
from ..errors import UserError
from ..io.languages import spaces_words
from .best_variant import choose
from .facts.coverage import Shown, left_out
from .facts.mending import with_numbers_kept
from .facts.names import with_names_whole
from .facts.quality_warnings import warnings_about
from .facts.terms import with_terms_kept
from .prepare.segments import Plan
from .prepare.spelling import Spelling
from .prepare.tracked_text import TrackedText
from .prepare.variants import Variant, variants_of
from .rendering import render_choices
from .results import Result, best_combinations, join

# Different tokens can spell the same text, so the search keeps a few more than were asked for.
_SPARE_HYPOTHESES = 2


def _hypotheses_for(search: TextSearch, n_best: int) -> int:
    if n_best < 1:
        raise UserError("n_best must be at least 1.")
    request = search.request()
    if request.settings.get("do_sample"):
        return n_best
    beam = request.settings["num_beams"]
    if n_best > beam and "num_beams" in search.options.as_keywords():
        raise UserError(f"A beam of size {beam} cannot give the {n_best} best; raise the beam size.")
    return max(n_best, min(beam, n_best + _SPARE_HYPOTHESES)) if n_best > 1 else 1


def translate_plans(
    search: TextSearch,
    spelling: Spelling | None,
    languages: tuple[str, str | None],
    plans: Sequence[tuple[str, Plan]],
    n_best: int,
    confidences: bool,
    alignment: bool,
) -> list[Result]:
    """Each plan comes with its text. Without a `spelling`, segments go to the model as they are."""
    count = _hypotheses_for(search, n_best)
    variants = {
        segment: variants_of(segment, spelling, *languages) if spelling else [Variant(TrackedText.of(segment.text))]
        for segment in dict.fromkeys(segment for _, plan in plans for segment in plan.segments)
    }
    choices = choose(search, variants, count)
    if spelling:
        choices = with_numbers_kept(search, choices, count, languages)
        choices = with_terms_kept(search, choices, count, languages)
        choices = {segment: with_names_whole(segment, own, spelling, languages) for segment, own in choices.items()}
    shown = [Shown(segment.prefix, own.variant.source.text, own.outputs[0]) for segment, own in choices.items()]
    omissions = dict(zip(choices, left_out(search, shown), strict=True)) if spelling else {}
    renderings = render_choices(search, choices, confidences, alignment)
    results, spaced, end_token = [], spaces_words(languages[1]), search.tokenizer.eos_token_id
    for text, plan in plans:
        combinations = best_combinations([renderings[segment] for segment in plan.segments], n_best)
        translations = [join(text, plan, taken, spaced, confidences, alignment) for taken in combinations]
        notes = [
            warning
            for segment in plan.segments
            for warning in warnings_about(
                segment,
                choices[segment].variant,
                choices[segment].outputs[0],
                end_token,
                languages,
                omissions.get(segment, ""),
            )
        ]
        results.append(Result(translations, list(dict.fromkeys(plan.notes + notes))))
    return results
