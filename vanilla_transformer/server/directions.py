"""The directions that are served, and which of their languages a text is in."""

import sys
from collections.abc import Sequence

from py3langid.langid import MODEL_FILE, LanguageIdentifier

from ..errors import UserError
from ..io.directions import Direction, directions_of, name_of
from ..io.languages import base_language, best_matches, locale_of, standard_code
from ..translator import Translator
from .schemas import Detection

_SAMPLE = 1000  # characters
_SURE = 99.9  # per cent, that a text is in another language than one would expect
_FOREIGN_ODDS = 100  # by which a language must beat all that are served, for a text to count as being in it
_SHORTEST_ALONE = 20  # characters; a shorter text may be just a name


class Directions:
    def __init__(self, models: Sequence[tuple[str, Translator]]) -> None:
        self.translators: dict[Direction, Translator] = {}
        for name, translator in models:
            for direction in directions_of(translator.config):
                if not all(direction):
                    raise UserError(
                        f"{name} does not know its languages; set source_lang and target_lang in its config.json."
                    )
                codes = standard_code(direction[0]), standard_code(direction[1])
                if codes in self.translators:
                    raise UserError(f"{name} is the second model for {name_of(codes)}; serve it on another port.")
                self.translators[codes] = translator.towards(*direction)
                self.translators[codes].translate_with_details(["a 1 {b}"])  # so that the first request is as quick
        self.most_translations = min(own.search.options.beam_size or sys.maxsize for _, own in models)
        self.languages = list(dict.fromkeys(language for direction in self.translators for language in direction))
        self._identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)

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

    def detect(self, text: str, languages: Sequence[str]) -> list[Detection]:
        """Best first. It is one of `languages`, unless the text is surely in none of them."""
        sample = text[:_SAMPLE]
        shares = dict(self._identifier.rank(sample.encode(errors="replace")))
        known = sum(shares.get(code, 0.0) for code in set(map(base_language, languages)))
        # A language that the detector lacks gets all that the others leave.
        found = {language: float(shares.get(base_language(language), max(0.0, 1 - known))) for language in languages}
        total = sum(found.values())
        if total * _FOREIGN_ODDS < max(shares.values()):
            found, total = dict([max(shares.items(), key=lambda one: one[1])]), 1.0
        ranked = sorted(found.items(), key=lambda one: -one[1])
        return [Detection(language=own, confidence=round(100 * share / (total or 1), 1)) for own, share in ranked]

    def choose(self, texts: Sequence[str], found: Sequence[Direction]) -> list[Detection]:
        """For each text, the source of one of `found`, or their target if it is surely in that.

        A text that is too short to be sure of counts as being in the language of all together.
        """
        target = found[0][1]
        languages = [*(source for source, _ in found), target]

        def language_of(text: str) -> Detection:
            ranked = self.detect(text, languages)
            if ranked[0].language not in languages:
                served = ", ".join(map(name_of, self.translators))
                name = self.name_of(ranked[0].language)
                raise UserError(f"The text seems to be in {name}, which is not supported; this server has {served}.")
            return next(own for own in ranked if own.language != target or own.confidence >= _SURE)

        own = [language_of(text) if len(text) >= _SHORTEST_ALONE else None for text in texts]
        usual = own[0] if len(own) == 1 and own[0] else language_of(" ".join(texts))
        return [one if one and one.confidence >= _SURE else usual for one in own]
