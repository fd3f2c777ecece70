"""The one interface of the formats.

A format is a function from a file's content and its `Document` to the new content. It runs twice. The first time,
each text that it asks for comes back as it is, so the file is checked and its texts can be translated in batches.
"""

from collections.abc import Callable, Iterable

import regex

from ..errors import UserError
from ..io.languages import closeness
from ..text.results import Result
from .inline import Inline, Marked, Piece, joined, text_of

MAX_DEPTH = 256
TOO_DEEP = f"it is nested more deeply than the limit of {MAX_DEPTH} levels"
_LETTER = regex.compile(r"\p{L}")
_NOT_TEXT = regex.compile(r"[\0-\x08\x0b-\x1f\p{Cs}\ufffe\uffff]")
_COUNTS = (1, *range(21, 200), *range(2, 21), 0)  # a model would spell out the small ones


def fault(name: object, line: int | None, cause: str) -> UserError:
    return UserError(f"{name}:{line}: {cause}." if line else f"{name}: {cause}.")


def count_that(fits: Callable[[int], bool]) -> str:
    """A label for the NUMBER of one plural form."""
    return str(next(filter(fits, _COUNTS), ""))


class Document:
    """`texts` are those to translate. The languages may be None, for a model that does not know its own."""

    def __init__(
        self,
        name: str,
        data: bytes,
        convert: Callable[[bytes, "Document"], bytes],
        languages: tuple[str | None, str | None],
    ) -> None:
        self.name, (self.source_lang, self.target_lang) = name, languages
        self._data, self._convert = data, convert
        self._results: dict[str, Result | None] = {}
        self.warnings: list[str] = []
        try:
            convert(data, self)
        except RecursionError:
            raise self.fault(None, TOO_DEEP) from None
        self.texts = list(self._results)

    def written(self, results: Iterable[Result]) -> bytes:
        """The new file, given the translations of `texts`."""
        self._results, self.warnings = dict(zip(self.texts, results, strict=True)), []
        return self._convert(self._data, self)

    def fault(self, line: int | None, cause: str) -> UserError:
        return fault(self.name, line, cause)

    def warn(self, line: int | None, warning: str) -> None:
        self.warnings.append(f"{self.name}:{line}: {warning}" if line else f"{self.name}: {warning}")

    def is_source(self, language: str) -> bool:
        return self.source_lang is None or bool(closeness(language, self.source_lang))

    def is_target(self, language: str) -> bool:
        return self.target_lang is None or bool(closeness(language, self.target_lang))

    def text(self, text: str, line: int | None) -> str:
        return text_of(self.translate([text], line))

    def translate(self, pieces: Iterable[Piece], line: int | None) -> Inline:
        """Each code comes back once, and pairs of them stay nested."""
        inline = joined(pieces)
        if not _LETTER.search(text_of(inline)):
            return inline
        marked = Marked(inline)
        # A plural form needs its own number in the sentence. If that does not come through, any will do.
        attempts = [self._attempt(marked, *count) for count in (*marked.counts()[:1], ("", ""))]
        for translation, warnings in attempts:
            if translation is not None:
                for warning in warnings:
                    self.warn(line, warning)
                return translation
        self.warn(line, "The text is left as it is: its translation did not keep the markup.")
        return inline

    def _attempt(self, marked: Marked, marker: str, number: str) -> tuple[Inline | None, list[str]]:
        """With `number` in the place of `marker`, unless they are empty."""
        source = marked.text.replace(marker, number)
        if (result := self._results.setdefault(source, None)) is None:  # the first pass
            return marked.restored(marked.text), []
        text = _NOT_TEXT.sub(lambda found: found[0] if found[0] in source else "", result.translations[0].text)
        if number:
            text = regex.sub(rf"(?<![\d\p{{Latin}}.,]){number}(?![.,]?\d|\p{{Latin}})", marker, text)
        return marked.restored(text), result.warnings
