"""The directions that are served, and which of their languages a text is in."""

import functools
import sys
from collections.abc import Sequence
from typing import Any

from ..errors import UserError
from ..io.directions import Direction, directions_of, name_of
from ..io.languages import base_language, best_matches, locale_of
from ..translator import Translator

_SAMPLE = 1000  # characters
_SURE = 99.9  # that a text is in the target language already


class Directions:
    def __init__(self, models: Sequence[tuple[str, Translator]]) -> None:
        self.translators: dict[Direction, Translator] = {}
        for name, translator in models:
            for direction in directions_of(translator.config):
                if not all(direction):
                    raise UserError(
                        f"{name} does not know its languages; set source_lang and target_lang in its config.json."
                    )
                if direction in self.translators:
                    raise UserError(f"{name} is the second model for {name_of(direction)}; serve it on another port.")
                self.translators[direction] = translator.towards(*direction)
                self.translators[direction].translate_with_details(["a 1"])  # so that the first request is as quick
        self.most_translations = min(own.search.options.beam_size or sys.maxsize for _, own in models)
        self.languages = list(dict.fromkeys(language for direction in self.translators for language in direction))

    def name_of(self, language: str) -> str:
        return ((locale := locale_of(language)) and locale.english_name) or language

    def targets_of(self, language: str) -> list[str]:
        return [target for source, target in self.translators if source == language]

    def find(self, source: str, target: str) -> list[Direction]:
        """Those that fit; several only if the source is auto."""
        found = list(self.translators)
        for side, language in enumerate((source, target)):
            if side or language != "auto":
                found = [found[index] for index in best_matches([own[side] for own in found], language)]
        if not found:
            served = ", ".join(map(name_of, self.translators))
            raise UserError(f"{source[:40]} to {target[:40]} is not supported; this server has {served}.")
        return found if source == "auto" else found[:1]

    @functools.cached_property
    def _identifier(self) -> Any:
        from py3langid.langid import MODEL_FILE, LanguageIdentifier

        return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)

    def detect(self, text: str, languages: Sequence[str]) -> list[tuple[str, float]]:
        """In per cent, best first. A language that the detector lacks gets all that the others leave."""
        shares = dict(self._identifier.rank(text[:_SAMPLE].encode(errors="replace")))
        rest = max(0.0, 1 - sum(shares.get(code, 0.0) for code in set(map(base_language, languages))))
        found = {language: float(shares.get(base_language(language), rest)) for language in languages}
        total = sum(found.values()) or 1.0
        return sorted(((own, round(100 * share / total, 1)) for own, share in found.items()), key=lambda one: -one[1])

    def choose(self, text: str, found: Sequence[Direction]) -> tuple[str, float]:
        """The source of one of `found`, or their target if the text is surely in that."""
        target = found[0][1]
        ranked = self.detect(text, [*(source for source, _ in found), target])
        return next((own, confidence) for own, confidence in ranked if own != target or confidence >= _SURE)
