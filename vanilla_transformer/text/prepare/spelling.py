"""Spells text the way a model has seen it. Where training left no record, the vocabulary is the evidence."""

import functools
import unicodedata
from collections.abc import Iterator
from typing import Any

import regex

from ...io.languages import BYTE_TOKEN, LETTER
from ...io.vocabulary import rare_in_vocabulary, source_tokens
from .shields import ENTITY, INVISIBLE, Kind, Span, end_of, spelt_out
from .tracked_text import TrackedText

_GRAPHEME, _LETTERS, _WORD = regex.compile(r"\X"), regex.compile(r"\p{L}[\p{L}\p{M}]*"), regex.compile(LETTER + "+")
_IF_UNKNOWN = {"…": "...", "«": '"', "»": '"', "œ": "oe", "Œ": "Oe", **dict.fromkeys("‐‑‒–—−", "-")}
_EMPHASIS = regex.compile(r"\b\p{Lu}{4,}\b")  # shorter words in capitals are mostly acronyms
_AFTER_CASELESS = regex.compile(r"(?<=\p{Lo}\p{M}{0,4})")
# The check of numbers looks after these.
_UNIT_OF_NUMBER = regex.compile(r"(?<=\d ?)[%\p{Sc}]|\p{Sc}(?= ?\d)")
_INSIDE_NUMBER = regex.compile(r"(?<=\d)[-–/:](?=\d)")
_BRACKETS = {"(": ")", "[": "]", "（": "）"}
# Such as m², km/h, °C or n°, whose letters mean nothing without the symbol.
_COMPOUND_UNIT = regex.compile(
    r"(?<=\d ?)(?:\p{L}{1,3}+(?!\p{L})|[\p{Sc}\p{No}°/%]){2,5}+(?<!/)(?![\p{L}\d])|\b\p{L}°(?= ?\d)"
)
_CACHED_WORDS = 2**16


class Spelling:
    """`byte_characters` are not in the vocabulary, but the model has learnt them. `rare_characters` are the reverse."""

    def __init__(self, tokenizer: Any, byte_characters: str = "", rare_characters: str | None = None) -> None:
        self._tokenizer, self._byte_characters = tokenizer, set(byte_characters)
        rare = rare_in_vocabulary(tokenizer) if rare_characters is None else set(rare_characters)
        self._rare = rare - self._byte_characters
        self._plain: set[str] = set()  # characters that need no respelling
        self._ids = functools.lru_cache(_CACHED_WORDS)(self._encode)
        self._respelt = functools.lru_cache(_CACHED_WORDS)(self._respell)

    def visible(self, source: TrackedText) -> TrackedText:
        """With entities as their characters, and without the invisible marks that carry no meaning for the model.

        Scripts without case, such as Persian and Khmer, join and part their words with some.
        """
        source = source.sub(ENTITY, spelt_out) if "&" in source.text else source
        if source.text.isascii():
            return source
        return source.sub(
            INVISIBLE,
            lambda mark: mark[0] * bool(_AFTER_CASELESS.match(mark.string, mark.start()) and self._knows(mark[0])),
        )

    def _encode(self, text: str) -> list[int]:
        return self._tokenizer([text], add_special_tokens=False, verbose=False)["input_ids"][0]

    def _knows(self, text: str) -> bool:
        if any(unicodedata.category(character) == "Cs" for character in text):  # a tokenizer cannot take these
            return False
        if not self._rare.isdisjoint(text):
            return False
        if not (text := "".join(character for character in text if character not in self._byte_characters)):
            return True
        ids = self._ids(text)
        tokens = source_tokens(self._tokenizer, ids)
        vanishes = not "".join(tokens).strip(" ▁") and text != " "
        return not (vanishes or self._tokenizer.unk_token_id in ids or any(map(BYTE_TOKEN.fullmatch, tokens)))

    @functools.cached_property
    def _usual_quotes(self) -> dict[str, str]:
        """A common character is part of more tokens than a rare one."""
        count = "".join(self._tokenizer.get_vocab()).count
        usual = dict.fromkeys("'’‘ʼ´", "’" if count("’") > count("'") else "'")
        if count('"') >= count("”") and count('"') >= count("„"):
            usual |= dict.fromkeys("“”„‟", '"')
        return usual

    def _respell(self, grapheme: str) -> str | None:
        """None for what the model cannot read in any spelling."""
        composed = unicodedata.normalize("NFC", grapheme)
        if grapheme in "'’‘ʼ´“”„‟":
            composed = self._usual_quotes.get(grapheme, grapheme)
        if grapheme.isspace():
            return " "
        if self._byte_characters.intersection(grapheme) and self._knows(grapheme):
            return grapheme
        simpler = unicodedata.normalize("NFKC", composed) if composed.isalpha() else _IF_UNKNOWN.get(composed)
        forms = (
            composed,
            grapheme,
            unicodedata.normalize("NFD", grapheme),
            composed.lower(),
            simpler,
            _IF_UNKNOWN.get(composed),
        )
        return next((form for form in forms if form and self._knows(form)), None)

    def _is_plain(self, text: str) -> bool:
        new = set(text) - self._plain
        self._plain.update(c for c in new if self._respelt(c) == c and not unicodedata.combining(c) and c != "\ufffc")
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
            is_unit = mark in self._rare and _UNIT_OF_NUMBER.match(text, start)
            is_read = self._respelt(mark) is not None or is_unit or _INSIDE_NUMBER.match(text, start)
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

    def readable(self, source: TrackedText) -> TrackedText:
        """With the quotes, spaces and accents that the model knows. Anything else stays."""
        if self._is_plain(source.text):
            return source
        return source.sub(_GRAPHEME, self._readable_form)

    def _readable_form(self, match: regex.Match) -> str:
        grapheme, following = match[0], match.string[match.end() : match.end() + 1]
        # A model of well-set French may know its marks after no other space than a no-break one.
        if grapheme.isspace() and following in tuple("?!:;»") and self._knows(grapheme):
            return min(grapheme, " ", key=lambda space: len(self._ids(f"a{space}{following}")))
        return self._respelt(grapheme) or grapheme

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
