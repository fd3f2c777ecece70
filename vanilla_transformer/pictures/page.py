"""Attention as one interactive HTML page that needs no network."""

import base64
import json
from importlib import resources
from typing import TYPE_CHECKING

import numpy as np

from .maps import KINDS

if TYPE_CHECKING:
    from .maps import AttentionMaps

_ROW_PIXELS, _HEADER_PIXELS = 24, 250  # as in page.html


def page_height(maps: "AttentionMaps") -> int:
    return _HEADER_PIXELS + _ROW_PIXELS * max(len(maps.cross.queries), len(maps.cross.keys))


def page(maps: "AttentionMaps", kind: str | None = None, layer: int | None = None, head: int | None = None) -> str:
    kinds = {}
    for name in maps._kinds:
        queries, keys, weights = getattr(maps, name)
        as_bytes = base64.b64encode(np.rint(weights * 255).astype(np.uint8).tobytes()).decode()
        layers, heads = weights.shape[:2]
        kinds[name] = {"title": KINDS[name], "queries": queries, "keys": keys, "layers": layers, "heads": heads}
        kinds[name]["weights"] = as_bytes
    view = {"kind": kind or "cross", "layer": layer, "head": head or 0}
    data = json.dumps({"source": maps.source, "translation": maps.translation, "kinds": kinds, "view": view})
    template = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    return template.replace("__DATA__", data.replace("<", "\\u003c"))  # nothing in the text can end the script
