"""Draws a run's learning curves."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from vanilla_transformer.io.storage import new_file

_PANELS: dict[str, dict[str, str | None]] = {
    "Loss per token": {"loss": "training (smoothed labels)", "valid_loss": "validation"},
    "Validation BLEU (greedy)": {"valid_bleu": "checkpoints", "model_bleu": "finished model"},
    "Validation chrF (greedy)": {"valid_chrf": "checkpoints", "model_chrf": "finished model"},
    "Learning rate": {"learning_rate": None},
}


def draw_curves(events: Sequence[dict[str, Any]], path: Path) -> None:
    figure = Figure(figsize=(15, 3.6), layout="constrained")
    for axes, (title, series) in zip(figure.subplots(1, len(_PANELS)), _PANELS.items(), strict=True):
        for key, label in series.items():
            if points := [(event["step"], event[key]) for event in events if event.get(key) is not None]:
                marker = "*" if key.startswith("model_") else "." if len(points) < 30 else ""
                axes.plot(*zip(*points, strict=True), marker=marker, markersize=9, label=label)
        axes.set(title=title, xlabel="Update")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.grid(alpha=0.3)
        if axes.get_legend_handles_labels()[1]:
            axes.legend()
    with new_file(path) as draft:
        figure.savefig(draft, format="png", dpi=110)
