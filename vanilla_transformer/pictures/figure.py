"""Attention as a PNG or SVG picture: one grid for each kind."""

import warnings
from pathlib import Path

import matplotlib
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..io.storage import new_file
from .kinds import KINDS, AttentionMap

_CELL_INCHES, _MARGIN_INCHES = 0.26, 1.5
_LONGEST_LABEL = 24
_WIDE_FONTS = ("CJK", "Gothic", "Hiragino", "YaHei", "Arial Unicode", "Noto Sans")
_AXES = {
    "encoder": ("source word", "looks at source word"),
    "decoder": ("word being read", "looks at word written so far"),
    "cross": ("word being written", "looks at source word"),
}


def _fonts() -> list[str]:
    """matplotlib's own font, then installed ones for the scripts that it lacks."""
    installed = sorted({font.name for font in font_manager.fontManager.ttflist})
    return ["DejaVu Sans", *dict.fromkeys(name for part in _WIDE_FONTS for name in installed if part in name)]


def _label(word: str) -> str:
    word = "".join(character if character.isprintable() else "\ufffd" for character in word)
    return word if len(word) <= _LONGEST_LABEL else word[: _LONGEST_LABEL - 1] + "…"


def _draw_grid(axes: Axes, kind: str, attention: AttentionMap, layer: int | None, head: int | None) -> None:
    layer = layer or len(attention.weights)
    heads = attention.weights[layer - 1]
    axes.pcolormesh(
        heads[head - 1] if head else heads.mean(0), cmap="Blues", vmin=0, vmax=1, edgecolors="white", lw=0.3
    )
    for axis, words in ((axes.xaxis, attention.keys), (axes.yaxis, attention.queries)):
        axis.set_ticks([index + 0.5 for index in range(len(words))], list(map(_label, words)))
    axes.tick_params(length=0)
    axes.tick_params("x", labelrotation=90)
    axes.invert_yaxis()
    axes.set(aspect="equal", anchor="N", ylabel=_AXES[kind][0], xlabel=_AXES[kind][1])
    shown = f", head {head}" if head else ", mean of the heads" * (len(heads) > 1)
    axes.set_title(f"{KINDS[kind]}\nlayer {layer}{shown}", fontsize=10)


def draw(maps: dict[str, AttentionMap], path: Path, layer: int | None, head: int | None) -> None:
    kinds, chosen = list(maps), list(maps.values())
    widths = [max(2.0, len(attention.keys) * _CELL_INCHES) for attention in chosen]
    height = max(2.0, *(len(attention.queries) * _CELL_INCHES for attention in chosen))
    # Words stay text: no $...$ is read as a formula, and an SVG leaves the glyphs to its viewer.
    style = {"font.family": _fonts(), "font.size": 9, "text.parse_math": False, "text.usetex": False}
    style |= {"svg.fonttype": "none", "svg.hashsalt": "attention"}
    with matplotlib.rc_context(style), warnings.catch_warnings(record=True) as caught:  # type: ignore[arg-type]
        warnings.simplefilter("always")
        size = (sum(widths) + _MARGIN_INCHES * len(kinds) + 0.6, height + _MARGIN_INCHES + 0.3)
        figure = Figure(size, layout="compressed")
        (row,) = figure.subplots(1, len(kinds), width_ratios=widths, squeeze=False)
        for axes, kind, attention in zip(row, kinds, chosen, strict=True):
            _draw_grid(axes, kind, attention, layer, head)
        figure.colorbar(row[-1].collections[0], ax=row[-1], label="weight", aspect=25)
        with new_file(path) as draft:
            dpi = min(130, 8000 // max(size))
            figure.savefig(draft, format=path.suffix[1:], dpi=dpi, bbox_inches="tight", metadata={"Date": None})
    if path.suffix.lower() == ".png" and any("missing from" in str(warning.message) for warning in caught):
        warnings.warn("No installed font has all of these characters; write .svg or .html instead.", stacklevel=3)
