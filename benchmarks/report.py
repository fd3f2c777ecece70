"""The tables and the chart of the speed benchmark."""

from pathlib import Path
from statistics import median
from typing import Any

from matplotlib.figure import Figure

from .common import table


def _ratios(tops: list[float], bottoms: list[float]) -> list[float]:
    return [top / bottom for top, bottom in zip(tops, bottoms, strict=True)]


def _cells(result: dict[str, Any], ours: dict[str, Any]) -> dict[str, str]:
    rates, ratios = result["rates"], _ratios(ours["rates"], result["rates"])
    cells = {
        "Target tokens/s": f"{median(rates):,.0f} ({min(rates):,.0f}–{max(rates):,.0f})",
        "Ours ÷ this": "" if result is ours else f"{median(ratios):.2f} ({min(ratios):.2f}–{max(ratios):.2f})",
        "Peak GB": f"{result['peak_gb']:.2f}",
    }
    if "limit" in result:
        limit = median(result["limit"])
        cells["Share of the limit"] = f"{median(result['used']) / limit:.0%} of {limit / 1e9:,.0f} {result['unit']}"
    if "megabytes" in result:
        cells["Folder MB"] = f"{result['megabytes']:.1f}"
    if "same" in result:
        cells["Same output"] = result["same"]
    if "bleu" in result:
        cells["BLEU"] = f"{result['bleu']:.2f}"
    return cells


def contest_table(title: str, results: dict[str, Any]) -> str:
    rows = [{title: name, **_cells(result, results["Ours"])} for name, result in results.items()]
    return table(list(rows[0]), ([row.get(column, "") for column in rows[0]] for row in rows))


def tables(report: dict[str, Any]) -> str:
    setup = f"{report['machine']}; {', '.join(f'{name} {value}' for name, value in report['setup'].items())}."
    return "\n\n".join([setup, *(contest_table(*event) for event in report["events"].items())]) + "\n"


def draw_chart(report: dict[str, Any], path: Path) -> None:
    events = report["events"]
    paired = [title for title in events if title.startswith(("Training", "Beam"))]  # for tiny and for base
    events = {title: events[title] for title in paired or events}
    rows = -(-len(events) // 2)
    figure = Figure(figsize=(12, 2.5 * rows + 0.4), layout="constrained")
    figure.suptitle(f"Target tokens per second (median and range) on {report['machine']}")
    # Tiny goes on the left and base on the right.
    order = sorted(events, key=lambda title: (not title.startswith("Training"), "Beam" in title, "one" in title))
    for place, title in enumerate(order, 1):
        axes, results = figure.add_subplot(rows, 2, place), events[title]
        rates = [result["rates"] for result in results.values()]
        spread = [[median(row) - min(row) for row in rates], [max(row) - median(row) for row in rates]]
        colours = ["#1f6fb2" if name.startswith("Ours") else "#b0b7bf" for name in results]
        names = [name.partition(" (")[0] for name in results]  # the table has the settings
        axes.barh(names, list(map(median, rates)), xerr=spread, color=colours, error_kw={"linewidth": 0.8})
        axes.invert_yaxis()
        axes.set_title(title, loc="left", fontsize=11)
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=90)
