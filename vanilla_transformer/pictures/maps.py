"""The attention weights of one translation, word by word."""

import html
from dataclasses import dataclass
from pathlib import Path

from ..errors import UserError
from ..io.storage import replace_text
from .kinds import KINDS, AttentionMap
from .page import page, page_height

FORMATS = (".html", ".png", ".svg")


@dataclass(frozen=True, repr=False)
class AttentionMaps:
    """All three kinds of attention for one sentence. A notebook shows it as an interactive page.

    In `decoder`, a query is the word that the decoder reads; in `cross`, the word that it is about to write.
    The baselines have only `cross`.
    """

    source: str
    translation: str
    encoder: AttentionMap | None
    decoder: AttentionMap | None
    cross: AttentionMap

    @property
    def _kinds(self) -> dict[str, AttentionMap]:
        return {kind: getattr(self, kind) for kind in KINDS if getattr(self, kind) is not None}

    def save(
        self, path: str | Path, *, kind: str | None = None, layer: int | None = None, head: int | None = None
    ) -> None:
        """Write an .html, .png or .svg file. `kind` is encoder, decoder or cross; `layer` and `head` count from 1.

        Left out, a picture has every kind, the last layer and the mean of the heads. A page has everything,
        and opens on the given view.
        """
        path, kind = Path(path), kind and kind.lower()
        require_format(path)
        self._check_view(kind, layer, head)
        if path.suffix.lower() == ".html":
            replace_text(path, page(self.source, self.translation, self._kinds, kind, layer, head))
        else:
            from .figure import draw  # matplotlib takes a second to import

            draw({kind: self._kinds[kind]} if kind else self._kinds, path, layer, head)

    def _check_view(self, kind: str | None, layer: int | None, head: int | None) -> None:
        if kind is not None and kind not in self._kinds:
            raise UserError(f"The kind of attention must be one of {', '.join(self._kinds)}, but is {kind!r}.")
        for name in [kind] if kind else self._kinds:
            layers, heads = getattr(self, name).weights.shape[:2]
            for label, number, count in (("layer", layer, layers), ("head", head, heads)):
                if number is not None and not 1 <= number <= count:
                    raise UserError(f"The {label} must be from 1 to {count} for {name} attention, but is {number}.")

    def __repr__(self) -> str:
        return f"AttentionMaps({self.source!r}, {self.translation!r})"

    def _repr_html_(self) -> str:
        """In a frame, so that several pages and the notebook's own styles leave each other alone."""
        return (
            f'<iframe sandbox="allow-scripts" title="Attention" style="width:100%;height:{page_height(self.cross)}px;'
            f'border:0" srcdoc="{html.escape(page(self.source, self.translation, self._kinds))}"></iframe>'
        )


def require_format(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise UserError(f"{path}: the name must end in {', '.join(FORMATS[:-1])} or {FORMATS[-1]}.")
