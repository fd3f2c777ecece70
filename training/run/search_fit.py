"""Fits the search to the finished model on the validation set: a weak model stops too soon, and a beam misleads it."""

import time

from vanilla_transformer.decoding.options import SearchOptions

from .loop import Loop

_STEP, _LOWEST, _HIGHEST = 0.2, 0.0, 3.0
# With fewer pairs, or for a smaller gain in BLEU plus chrF, the choice would follow noise.
_FEWEST_PAIRS, _LEAST_GAIN = 100, 0.2
_MOST_PAIRS = 350
# A consensus is slow. It is tried only for a model that stays weak after real training, and must win clearly.
_SAMPLES, _REAL_TRAINING, _LEAST_CONSENSUS_GAIN = 32, 500, 0.5


def fit_search(loop: Loop, is_weak: bool) -> list[str]:
    """Climbs from the recipe's length penalty while that helps and time is left. The lines say what was chosen."""
    validator, run, saved = loop.validator, loop.recipe.run, loop.model.generation_config
    loop.model.config.__dict__.pop("consensus_samples", None)
    if not loop.recipe.optimisation.fit_length_penalty or run.beam_size == 1 or len(validator.pairs) < _FEWEST_PAIRS:
        return []
    start = time.monotonic()

    def merit(options: SearchOptions) -> float:
        """chrF favours recall, and would reward translations that run on."""
        nonlocal start
        start = time.monotonic()
        scores = validator.searched(loop.model, options, -(-len(validator.pairs) // _MOST_PAIRS))
        return (scores.bleu + scores.chrf) / max(1.0, scores.length_ratio)

    def is_out_of_time() -> bool:
        return bool(loop.ranks.largest(int(2 * time.monotonic() - start - loop.clock_zero > loop.budget))[0])

    tries_consensus = is_weak and loop.progress.step >= _REAL_TRAINING
    consensus = merit(SearchOptions(consensus_samples=_SAMPLES)) if tries_consensus else 0
    best, highest = run.length_penalty, merit(SearchOptions(length_penalty=run.length_penalty))
    for step in (_STEP, -_STEP):
        while _LOWEST <= (penalty := round(best + step, 2)) <= _HIGHEST and not is_out_of_time():
            if (found := merit(SearchOptions(length_penalty=penalty))) < highest + _LEAST_GAIN:
                break
            best, highest = penalty, found
        if best != run.length_penalty:
            break
    saved.length_penalty = float(best)
    lines = [f"Its length penalty, fitted on the validation set, is {best:g}."]
    if consensus >= highest + _LEAST_CONSENSUS_GAIN:
        loop.model.config.consensus_samples = _SAMPLES  # transformers drops unknown keys of generation_config.json
        lines += [f"It translates by the consensus of {_SAMPLES} samples, which beat its beam; --beam-size is faster."]
    return lines
