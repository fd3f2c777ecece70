"""Follows what the tokenizer's normaliser does to a text, and finds what the model still cannot read."""

import functools
import itertools
import unicodedata
from collections.abc import Iterator

import regex
import tokenizers

from ...io.languages import LETTER
from ...io.vocabulary import Alphabet, Tokenizer
from ...spelling.guess import guessed_rules
from ...spelling.stored import stored_rules
from .shields import ENTITY, INVISIBLE, Kind, Span, end_of, spelt_out
from .tracked_text import TrackedText

_GRAPHEME, _LETTERS, _WORD = regex.compile(r"\X"), regex.compile(r"\p{L}[\p{L}\p{M}]*"), regex.compile(LETTER + "+")
_LIGATURES = str.maketrans({"œ": "oe", "Œ": "Oe"})
_EMPHASIS = regex.compile(r"\b\p{Lu}{4,}\b")  # shorter words in capitals are mostly acronyms
_SURROGATE = regex.compile(r"\p{Cs}")  # no tokenizer can take these
# The check of numbers looks after these.
_UNIT_OF_NUMBER = regex.compile(r"(?<=\d ?)[%\p{Sc}]|\p{Sc}(?= ?\d)")
_INSIDE_NUMBER = regex.compile(r"(?<=\d)[-–/:](?=\d)")
_BRACKETS = {"(": ")", "[": "]", "（": "）"}
# Such as m², km/h, °C or n°, whose letters mean nothing without the symbol.
_COMPOUND_UNIT = regex.compile(
    r"(?<=\d ?)(?:\p{L}{1,3}+(?!\p{L})|[\p{Sc}\p{No}°/%]){2,5}+(?<!/)(?![\p{L}\d])|\b\p{L}°(?= ?\d)"
)


def _character_offsets(normaliser: tokenizers.normalizers.Normalizer) -> tokenizers.Tokenizer:
    """Each normalised character is a token, since only tokens say where in the text they came from."""
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({"": 0}, unk_token=""))
    tokenizer.normalizer = normaliser
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Split(tokenizers.Regex(r"[\s\S]"), "isolated")
    return tokenizer


class Spelling:
    def __init__(self, tokenizer: Tokenizer, alphabet: Alphabet, source_lang: str | None) -> None:
        self._alphabet, self._ids = alphabet, alphabet.ids
        rules = stored_rules(tokenizer) or guessed_rules(tokenizer, alphabet, source_lang)
        normaliser = tokenizers.normalizers.Sequence(rules)
        self._normalise, self._offsets = normaliser.normalize_str, _character_offsets(normaliser)
        self._plain: set[str] = set()  # characters that the model reads wherever they stand
        self._known_form = functools.lru_cache(2**16)(self._find_known_form)

    def normalised(self, source: TrackedText) -> TrackedText:
        text = self._normalise(source.text)
        if text == source.text:
            return source
        starts = itertools.accumulate((start for start, _ in self._offsets.encode(source.text).offsets), max)
        return TrackedText(text, [source.origins[start] for start in starts])

    def visible(self, source: TrackedText) -> TrackedText:
        """With entities as their characters, and without the invisible marks that the normaliser would take out."""
        source = source.sub(ENTITY, spelt_out) if "&" in source.text else source
        return source if source.text.isascii() else source.sub(INVISIBLE, self._if_kept)

    def _if_kept(self, mark: regex.Match) -> str:
        in_place = _SURROGATE.sub("", mark.string[max(0, mark.start() - 1) : mark.end() + 1])
        return mark[0] if mark[0] in self._normalise(in_place) else ""

    def _knows(self, text: str) -> bool:
        normal = "" if _SURROGATE.search(text) else self._normalise(text)
        return bool(normal) and self._alphabet.knows(normal)

    def _find_known_form(self, grapheme: str) -> str | None:
        """An unknown letter may have a simpler form that the model knows, as É or ﬁ has. None if it has not."""
        if grapheme.isspace() or INVISIBLE.fullmatch(grapheme):
            return grapheme
        forms = [grapheme, grapheme.lower()]
        if grapheme[0].isalpha():
            forms.append(unicodedata.normalize("NFKC", grapheme).translate(_LIGATURES))
        return next(filter(self._knows, forms), None)

    def _is_plain(self, text: str) -> bool:
        new = set(text) - self._plain
        self._plain.update(
            c for c in new if self._known_form(c) == c and not unicodedata.combining(c) and c != "\ufffc"
        )
        return new <= self._plain

    def unreadable(self, given: str) -> Iterator[Span]:
        """Symbols that the model has not learnt, and whole words with such a letter. `given` has its spans blanked."""
        if "&" not in given and self._is_plain(given):
            return
        text, origins = self.visible(TrackedText.of(given))
        words = (match.span() for match in _WORD.finditer(text))
        units = {place: unit.span() for unit in _COMPOUND_UNIT.finditer(text) for place in range(*unit.span())}
        word, done = (0, 0), 0
        for match in _GRAPHEME.finditer(text):
            (start, end), mark = match.span(), match[0]
            is_unit = mark in self._alphabet.rare and _UNIT_OF_NUMBER.match(text, start)
            is_read = self._known_form(mark) is not None or is_unit or _INSIDE_NUMBER.match(text, start)
            if start < done or (is_read and mark != "\ufffc"):
                continue
            kind, label = Kind.TAG if unicodedata.category(mark[0]) == "Cf" else Kind.SYMBOL, ""
            if start in units:
                start, end = max(done, units[start][0]), max(end, units[start][1])
            elif mark in _BRACKETS or mark in _BRACKETS.values():  # a pair stays around its words
                kind, label = Kind.OPEN if mark in _BRACKETS else Kind.CLOSE, f"bare {_BRACKETS.get(mark, mark)}"
            elif mark[0].isalnum():
                while word[1] <= start:
                    word = next(words, (len(text), len(text) + 1))
                if word[0] <= start:
                    start, end = max(done, word[0]), max(end, word[1])
                kind = Kind.NAME
            yield Span(origins[start], end_of(given, origins[end - 1]), kind, label)
            done = end

    def with_known_letters(self, source: TrackedText) -> TrackedText:
        if self._is_plain(source.text):
            return source
        return source.sub(_GRAPHEME, lambda grapheme: self._known_form(grapheme[0]) or grapheme[0])

    def is_common_word(self, word: str) -> bool:
        """Whether a capital on `word` more likely starts a sentence than a name."""
        return len(self._ids(word.lower())) <= len(self._ids(word))

    def is_token(self, word: str) -> bool:
        """Whether training had it so often, in either case, that the model need not spell it."""
        return min(len(self._ids(word)), len(self._ids(word.lower()))) == 1

    def recased(self, source: TrackedText) -> list[TrackedText]:
        """Guesses at the ordinary case of a text in capitals. They differ on words that have two common forms."""
        first = _LETTERS.search(source.text)

        def recase(match: regex.Match, by_frequency: bool) -> str:
            word = match[0]
            forms = [word.lower(), word.capitalize(), word]
            if first and match.start() == first.start() and self._knows(word[0]):
                del forms[0]
            elif source.text[match.start() - 1 : match.start()] in ("'", "’", "-"):
                by_frequency = False
            # Commoner forms take fewer tokens; among single tokens, the commoner has the lower id.
            costs = [(len(ids), ids[0] if by_frequency and len(ids) == 1 else 0) for ids in map(self._ids, forms)]
            return forms[costs.index(min(costs))]

        return [source.sub(_LETTERS, functools.partial(recase, by_frequency=way)) for way in (False, True)]

    def without_emphasis(self, source: TrackedText) -> TrackedText:
        """Common words that stand in capitals among others, in lower case. Acronyms are not common words."""

        def calm(match: regex.Match) -> str:
            word = match[0]
            if len(self._ids(word.lower())) > 1 or len(self._ids(word)) == 1:
                return word
            return word.capitalize() if match.start() == 0 else word.lower()

        return source.sub(_EMPHASIS, calm)
