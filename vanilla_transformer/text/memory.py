"""A translation memory, whose exact matches are used before the model is asked."""

import unicodedata
from pathlib import Path

from ..errors import UserError
from ..io.lines import LINE_BREAKS
from ..io.pairs import Report, Selection
from ..io.tmx import read_tmx
from .inline import Unit, dissolved
from .segment import Kept


def _key(text: str) -> str:
    return unicodedata.normalize("NFC", " ".join(text.split()))


class Memory:
    """Spacing does not count. Of several translations of one source, the last is used, as tools add theirs last."""

    def __init__(self, path: Path, source_lang: str | None, target_lang: str | None) -> None:
        if not source_lang or not target_lang:
            raise UserError("A translation memory needs a model that knows its two languages.")
        pairs = read_tmx(path, Selection(source_lang, target_lang), Report(), skips_placeholders=True)
        self._targets = {_key(source): target.strip() for source, target in pairs if source.strip() and target.strip()}
        if not self._targets:
            raise UserError(f"{path}: the translation memory has no unit for {source_lang} to {target_lang}.")

    def match(self, unit: Unit) -> Kept | None:
        """A unit with a format's markup inside is no match."""
        text = str(unit)
        target = self._targets.get(_key(text))
        if target is None or dissolved(unit) != [text]:
            return None
        bare = text.strip()
        target = target if LINE_BREAKS.search(bare) else LINE_BREAKS.sub(" ", target)  # a line stays one line
        return Kept(unit, Unit.of([text.replace(bare, target)]))
