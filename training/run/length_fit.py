"""Fits the search's length penalty on the validation set, since a weak model stops too soon."""

import time

from .loop import Loop

_STEP, _LOWEST, _HIGHEST = 0.2, 0.0, 3.0
# With fewer pairs, or for a smaller gain in BLEU plus chrF, the choice would follow noise.
_FEWEST_PAIRS, _LEAST_GAIN = 100, 0.2
_MOST_PAIRS = 350


def fit_length_penalty(loop: Loop) -> float | None:
    """Climbs from the recipe's value while that helps and time is left. None if it does not apply."""
    validator, run = loop.validator, loop.recipe.run
    if not loop.recipe.optimisation.fit_length_penalty or run.beam_size == 1 or len(validator.pairs) < _FEWEST_PAIRS:
        return None
    start = time.monotonic()

    def merit(penalty: float) -> float:
        """chrF favours recall, and would reward translations that run on."""
        nonlocal start
        start = time.monotonic()
        scores = validator.searched(loop.model, {"length_penalty": penalty}, -(-len(validator.pairs) // _MOST_PAIRS))
        return (scores.bleu + scores.chrf) / max(1.0, scores.length_ratio)

    def is_out_of_time() -> bool:
        return bool(loop.ranks.largest(int(2 * time.monotonic() - start - loop.clock_zero > loop.budget))[0])

    best, highest = run.length_penalty, merit(run.length_penalty)
    for step in (_STEP, -_STEP):
        while _LOWEST <= (penalty := round(best + step, 2)) <= _HIGHEST and not is_out_of_time():
            if (found := merit(penalty)) < highest + _LEAST_GAIN:
                break
            best, highest = penalty, found
        if best != run.length_penalty:
            break
    loop.model.generation_config.length_penalty = float(best)
    return best
