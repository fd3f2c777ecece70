"""Tables and plots of the stages that have run."""

from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from ..common import table
from .runs import ABLATIONS, ARCHITECTURES
from .timing import BATCH_TOKENS, LENGTHS

_STYLES = dict(zip(ARCHITECTURES, ("C0o-", "C1s-", "C2^-", "C3v-"), strict=True))


def _score_table(results: dict[str, Any], labels: dict[str, str]) -> str:
    rows = [
        [label, *(f"{results[name][key]:,}" for key in ("parameters", "updates"))]
        + ["{:.1f} ± {:.1f}".format(*results[name][key]) for key in ("bleu", "chrf")]
        for name, label in labels.items()
        if name in results
    ]
    return table(["Model", "Parameters", "Updates", "sacreBLEU", "chrF"], rows)


def _points_table(curves: dict[str, list], corner: str, digits: int) -> str:
    header = [corner, *(f"{x:.0f}" for x, _ in next(iter(curves.values())))]
    rows = [[ARCHITECTURES[name], *(f"{y:,.{digits}f}" for _, y in points)] for name, points in curves.items()]
    return table(header, rows)


def _draw(axes: Axes, curves: dict[str, list], **labels: Any) -> None:
    for name, points in curves.items():
        axes.plot(*zip(*points, strict=True), _STYLES[name], markersize=4, label=ARCHITECTURES[name])
    axes.set(**labels)
    axes.grid(alpha=0.3)


def _save(figure: Figure, path: Path) -> None:
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, dpi=100)


def write_report(results: dict[str, Any], output: Path) -> str:
    """Gives the tables, which also go into tables.md."""
    tables = []
    if trained := [name for name in ARCHITECTURES if name in results]:
        by_minute, by_length = ({name: results[name][key] for name in trained} for key in ("by_minute", "by_length"))
        figure = Figure((9.5, 3.9), layout="constrained")
        left, right = figure.subplots(1, 2, sharey=True)
        _draw(left, by_minute, xlabel="minutes of training", ylabel="sacreBLEU", title="Validation, greedy search")
        _draw(right, by_length, xlabel="words in the source", title="Joined test sentences, beam search")
        left.set(xlim=(0, None), ylim=(0, None))
        _save(figure, output / "baselines-bleu.png")
        tables += [_score_table(results, ARCHITECTURES), _points_table(by_length, "sacreBLEU by source words", 1)]
    if timing := results.get("timing"):
        figure = Figure((9.5, 3.9), layout="constrained")
        titles = {"batch": f"Batches of {BATCH_TOKENS:,} tokens", "single": "One sequence at a time"}
        for axes, (key, title) in zip(figure.subplots(1, 2, sharey=True), titles.items(), strict=True):
            _draw(axes, timing[key], xlabel="tokens in a sequence", title=title, xscale="log", yscale="log")
            axes.set_xticks(LENGTHS, map(str, LENGTHS))
            axes.set_xticks([], minor=True)
            axes.yaxis.set(major_formatter="{x:,.0f}", minor_formatter=NullFormatter())
            tables.append(_points_table(timing[key], f"µs a token, {title.lower()}", 0))
        figure.axes[0].set(ylabel="microseconds for each token", yticks=[100, 200, 500, 1000, 2000, 5000])
        _save(figure, output / "baselines-time.png")
    if ABLATIONS.keys() & results.keys():
        tables.append(_score_table(results, {name: label for name, (label, _) in ABLATIONS.items()}))
    text = "\n\n".join(tables)
    (output / "tables.md").write_text(text + "\n", encoding="utf-8")
    return text
