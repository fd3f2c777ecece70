"""Works out how many updates a run gets. docs/quality.md has the measurements behind the fitted budget."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from ..corpus.batching import TokenPairs, plan_epoch
from ..settings.recipes import Recipe

_MOST_PLANNED_PAIRS, _MOST_PLANNED_EPOCHS = 10**7, 1000  # to count the updates of a run
_MOST_FITTED_EPOCHS, _FEWEST_FITTED_UPDATES = 200, 200


class Budget(NamedTuple):
    """`name` ends the sentence "it has reached". `announcement` is for a budget that the user did not choose."""

    updates: int
    patience: int
    name: str
    announcement: str | None = None


def budget_of(recipe: Recipe, given: Mapping[str, object], pairs: TokenPairs) -> Budget:
    """`given` are the settings that the user chose."""
    steps, epochs, patience = recipe.run.max_steps, recipe.run.max_epochs, recipe.run.patience
    if epochs:
        updates = _updates_in(epochs, pairs, recipe)
        if "max_steps" not in given or updates <= steps:
            return Budget(updates, patience, f"--max-epochs {epochs}")
    if "max_steps" in given or recipe.run.max_minutes or not recipe.optimisation.budget_factor:
        return Budget(steps, patience, f"--max-steps {steps}")
    epoch = _updates_in(1, pairs, recipe)
    # A larger corpus needs more updates, but fewer passes.
    fitted = min(_MOST_FITTED_EPOCHS * epoch, recipe.optimisation.budget_factor * math.sqrt(epoch))
    updates = max(_FEWEST_FITTED_UPDATES, 100 * round(fitted / 100))
    return Budget(
        updates,
        patience if "patience" in given else 0,  # scores stall while the rate is high, and rise again as it falls
        "the budget that was fitted to its corpus",
        f"This corpus gets {updates:,} updates, or {updates / epoch:.3g} epochs. --max-minutes sets a time instead.",
    )


def _updates_in(epochs: int, pairs: TokenPairs, recipe: Recipe) -> int:
    """Beyond the first few epochs, their mean counts."""
    settings = recipe.optimisation
    planned = range(min(epochs, max(1, _MOST_PLANNED_PAIRS // len(pairs)), _MOST_PLANNED_EPOCHS))
    count = sum(len(plan_epoch(pairs, settings.batch_tokens, settings.seed, epoch)) for epoch in planned)
    return count * epochs // len(planned)
