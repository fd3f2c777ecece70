"""Attention as one interactive HTML page that needs no network."""

import base64
import json
from importlib import resources

import numpy as np

from .kinds import KINDS, AttentionMap

_ROW_PIXELS, _HEADER_PIXELS = 24, 250  # as in page.html


def page_height(cross: AttentionMap) -> int:
    return _HEADER_PIXELS + _ROW_PIXELS * max(len(cross.queries), len(cross.keys))


def page(
    source: str,
    translation: str,
    maps: dict[str, AttentionMap],
    kind: str | None = None,
    layer: int | None = None,
    head: int | None = None,
) -> str:
    kinds = {}
    for name, (queries, keys, weights) in maps.items():
        as_bytes = base64.b64encode(np.rint(weights * 255).astype(np.uint8).tobytes()).decode()
        layers, heads = weights.shape[:2]
        kinds[name] = {"title": KINDS[name], "queries": queries, "keys": keys, "layers": layers, "heads": heads}
        kinds[name]["weights"] = as_bytes
    view = {"kind": kind or "cross", "layer": layer, "head": head or 0}
    data = json.dumps({"source": source, "translation": translation, "kinds": kinds, "view": view})
    template = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    return template.replace("__DATA__", data.replace("<", "\\u003c"))  # nothing in the text can end the script
