"""Follows what the tokenizer's normaliser does to a text, and finds what the model still cannot read."""

import functools
import itertools
import unicodedata
from collections import Counter
from collections.abc import Iterator

import regex
import tokenizers

from ..io.languages import LETTER, capitalised, lower
from ..io.vocabulary import Alphabet, Tokenizer
from ..spelling.guess import guessed_rules
from ..spelling.stored import stored_rules
from .frames import QUOTE
from .inline import MARK, Copied, Kind, Unit
from .recognise import ENTITY, INVISIBLE, Found, end_of, spelt_out
from .tracked_text import TrackedText

UNREADABLE = "unreadable"  # the label of a word that the model cannot read
_FEWEST_LETTERS = 20  # of a script that a model has learnt
_GRAPHEME = regex.compile(rf"{MARK}|(?:(?!{MARK})\X(?<!{MARK}))|.", regex.DOTALL)
_LETTERS, _WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*"), regex.compile(LETTER + "+")
_LIGATURES = str.maketrans({"œ": "oe", "Œ": "Oe"})
_EMPHASIS = regex.compile(r"(?<!\()\b\p{Lu}{4,}\b")  # those in brackets, and shorter ones, are mostly acronyms
_SURROGATE = regex.compile(r"\p{Cs}")  # no tokenizer can take these
# The check of numbers looks after these.
_UNIT_OF_NUMBER = regex.compile(r"(?<=\d\s{0,3})[%\p{Sc}]|\p{Sc}(?=\s{0,3}\d)")
_INSIDE_NUMBER = regex.compile(r"(?<=\d)[-–/:](?=\d)")
_BRACKETS = {"(": ")", "（": "）"}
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


def _script(letter: str) -> str:
    return unicodedata.name(letter[0], "").partition(" ")[0]


class Spelling:
    def __init__(self, tokenizer: Tokenizer, alphabet: Alphabet, source_lang: str | None) -> None:
        self._tokenizer, self._alphabet, self._ids, self.language = tokenizer, alphabet, alphabet.ids, source_lang
        rules = stored_rules(tokenizer) or guessed_rules(tokenizer, alphabet, source_lang)
        normaliser = tokenizers.normalizers.Sequence(rules)
        self._normalise, self._offsets = normaliser.normalize_str, _character_offsets(normaliser)
        # A normaliser that was fitted to a corpus gives all quotation marks the form that its targets had.
        opening, _, closing = self._normalise("« a »").partition("a")
        self.quotes = (opening, closing) if self._normalise('"a"') == f"{opening}a{closing}" else ('"', '"')
        self._plain = {MARK}  # characters that the model reads wherever they stand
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
        """An unknown letter may have a simpler form that the model knows, as É, ﬁ or ٤ has. None if it has not."""
        if grapheme.isspace() or grapheme[0] == MARK or INVISIBLE.fullmatch(grapheme):
            return grapheme
        if grapheme.isalpha() and not self._normalise(grapheme):  # such as the Arabic tatweel
            return grapheme
        if QUOTE.match(grapheme) and self._alphabet.knows("".join(self.quotes)):  # its form depends on its place
            return grapheme
        forms = [grapheme, lower(grapheme, self.language)]
        if grapheme[0].isdecimal():
            forms.append(str(unicodedata.decimal(grapheme[0])))
        if grapheme[0].isalpha():
            forms.append(unicodedata.normalize("NFKC", grapheme).translate(_LIGATURES))
        is_native = unicodedata.category(grapheme[0]) == "Lo" and _script(grapheme) in self._scripts
        return next(filter(self._knows, forms), grapheme if is_native else None)

    @functools.cached_property
    def _scripts(self) -> set[str]:
        """Those without case that it has learnt. A rare letter of one is part of a word, not a name to be copied."""
        letters = set("".join(self._tokenizer.get_vocab()))
        counts = Counter(_script(letter) for letter in letters if unicodedata.category(letter) == "Lo")
        return {script for script, count in counts.items() if count >= _FEWEST_LETTERS}

    def _is_plain(self, text: str) -> bool:
        if self._plain.issuperset(text):
            return True
        new = set(text) - self._plain
        self._plain.update(c for c in new if self._known_form(c) == c and not unicodedata.combining(c))
        return new <= self._plain

    def can_read(self, text: str) -> bool:
        return not any(self.unreadable(Unit.of([text])))

    def unreadable(self, unit: Unit) -> Iterator[Found]:
        """Finds the symbols that the model has not learnt, and whole words with such a letter."""
        if "&" not in unit.text and self._is_plain(unit.text):
            return
        text, origins = self.visible(TrackedText.of(unit.text))
        words = {place: word.span() for word in _WORD.finditer(text) for place in range(*word.span())}
        measures = {place: found.span() for found in _COMPOUND_UNIT.finditer(text) for place in range(*found.span())}
        done = 0
        for match in _GRAPHEME.finditer(text):
            (start, end), mark = match.span(), match[0]
            is_unit = mark in self._alphabet.rare and _UNIT_OF_NUMBER.match(text, start)
            if start < done or self._known_form(mark) is not None or is_unit or _INSIDE_NUMBER.match(text, start):
                continue
            if start in words and self._knows(text[slice(*words[start])]):  # a vocabulary of whole words has no letters
                continue
            is_invisible = unicodedata.category(mark[0]) == "Cf"
            whole, span = (start, end), Copied(Kind.STANDALONE if is_invisible else Kind.SYMBOL)
            if start in measures:
                whole = measures[start]
            elif mark in _BRACKETS or mark in _BRACKETS.values():  # a pair stays around its words
                span = Copied(Kind.OPEN if mark in _BRACKETS else Kind.CLOSE, label=f"bare {_BRACKETS.get(mark, mark)}")
            elif mark[0].isalnum():
                whole, span = words.get(start, whole), Copied(Kind.OPAQUE, label=UNREADABLE)
            start, done = max(done, whole[0]), max(end, whole[1])
            yield Found(origins[start], end_of(unit.text, origins[done - 1]), span)

    def with_known_letters(self, source: TrackedText) -> TrackedText:
        if self._is_plain(source.text):
            return source
        return source.sub(_GRAPHEME, lambda grapheme: self._known_form(grapheme[0]) or grapheme[0])

    def is_common_word(self, word: str) -> bool:
        """Whether a capital on `word` more likely starts a sentence than a name."""
        return len(self._ids(word.lower())) <= len(self._ids(word))

    def recased(self, source: TrackedText) -> TrackedText:
        """Guesses at the ordinary case of a text in capitals."""
        first = _LETTERS.search(source.text)

        def cost(form: str) -> tuple[int, int]:
            """Commoner forms take fewer tokens; among single tokens, the commoner has the lower id."""
            ids = self._ids(form)
            return len(ids), ids[0] if len(ids) == 1 else 0

        def recase(match: regex.Match) -> str:
            word, small = match[0], lower(match[0], self.language)
            forms = [small, capitalised(small, self.language), word]
            if match.start() == first.start() and self._knows(word[0]):
                del forms[0]
            elif source.text[match.start() - 1] in "'’-":
                return min(forms, key=lambda form: cost(form)[0])
            return min(forms, key=cost)

        return source.sub(_LETTERS, recase)

    def without_emphasis(self, source: TrackedText) -> TrackedText:
        """Common words that stand in capitals among others, in lower case. Acronyms are not common words."""

        def calm(match: regex.Match) -> str:
            word, small = match[0], lower(match[0], self.language)
            if len(self._ids(small)) > 1 or len(self._ids(word)) == 1:
                return word
            return capitalised(small, self.language) if match.start() == 0 else small

        return source.sub(_EMPHASIS, calm)
