"""Makes pairs that teach what a small corpus does not: copying names and numbers, and text that is no whole sentence.

All come from the corpus's own pairs, by swapping a word on both sides or by changing their form.
"""

import contextlib
import random
from collections.abc import Callable, Iterator, Sequence

import regex

from vanilla_transformer.io.directions import Direction
from vanilla_transformer.io.languages import capitalised, locale_of
from vanilla_transformer.io.pairs import Pair
from vanilla_transformer.text.numbers.reading import numbers_in
from vanilla_transformer.text.numbers.words import cardinal
from vanilla_transformer.text.numbers.writing import localised

from .lexicon import WORD, lexicon

_COMMONEST = 60  # words as frequent as these are grammar, whose place no name could take
_SHORT = 40  # characters
_STOP = regex.compile(r"\s*[.。।]$")
_PLACEHOLDERS = ("{name}", "{0}", "{count}", "%s", "%d", "%1$s", "{{user}}")
_FRAMES = ("{text} ({copied})", "{copied}: {text}", "{copied} - {text}", "{copied}")
_NUMBERS = ("{0}", "{0}", "{1}", "{1}", "{2}", "{2}", "{3}", "{3:,}", "{0}.{4}", "{0}%", "${1}", "€{0}.{5}", "-{0}")
Slot = tuple[Pair, str, str]


class Lessons:
    def __init__(self, pairs: Sequence[Pair], direction: Direction, seed: int) -> None:
        self.pairs, self.direction, self.random = [pair for pair in pairs if all(pair)], direction, random.Random(seed)
        self.short = [pair for pair in self.pairs if max(map(len, pair)) <= _SHORT]
        self.entries = [Pair(*entry) for entry in lexicon(self.pairs).items() if "".join(entry).isalpha()][_COMMONEST:]
        words = [[WORD.findall(text) for text in pair] for pair in self.pairs]
        self.known = {word.lower() for sources, _ in words for word in sources}
        self.stock = sorted(
            {word.lower() for own in words for side in own for word in side if word.isalpha() and word[3:]}
        )
        self.source_stock = [word for word in self.stock if word in self.known]
        twins = {entry.source: entry.target for entry in self.entries}
        counting = {cardinal(number, direction[0]): cardinal(number, direction[1]) for number in range(3, 101)}

        def slots(twin_of: Callable[[str], str | None]) -> list[Slot]:
            return [
                (pair, word, twin)
                for pair, (sources, targets) in zip(self.pairs, words, strict=True)
                for word in sources
                if (twin := twin_of(word)) and sources.count(word) == targets.count(twin) == 1
            ]

        self.name_slots = slots(lambda word: word if word.istitle() and word[2:] and word.isalpha() else None)
        self.word_slots = slots(twins.get)
        self.number_slots = slots(lambda word: word if word.isdecimal() else counting.get(word))

    def draw(self, count: int, borrowing: float = 0.0) -> Iterator[Pair]:
        """`borrowing` is the share that teaches to copy unknown words."""
        shares: dict[Callable[[], Pair], float] = {
            self._name: 45,
            self._number: 25,
            self._title: 12,
            self._word: 10,
            self._capitals: 4,
            self._placeholder: 4,
        }
        shares = {kind: share * (1 - borrowing) / 100 for kind, share in shares.items()} | {self._borrowed: borrowing}
        for kind in self.random.choices(list(shares), list(shares.values()), k=count):
            with contextlib.suppress(IndexError):  # the corpus has nothing to make this kind from
                yield kind()

    def _put(self, new: Pair, *choices: list[Slot]) -> Pair:
        """In a word's place where there are enough different ones, and now and then beside a sentence."""
        slots = self.random.choice(choices)
        if self.random.random() < min(0.9, len(slots) / 200):
            pair, *old = self.random.choice(slots)
            return Pair(*map(_swapped, pair, old, new))
        frame, pair = self.random.choice(_FRAMES), self.random.choice(self.pairs)
        return Pair(*(frame.format(text=text, copied=copied) for text, copied in zip(pair, new, strict=True)))

    def _invented(self, stock: Sequence[str], middle_end: int) -> str:
        first, middle, last = self.random.choices(stock, k=3)
        word = first[: self.random.randint(1, 5)] + middle[1:middle_end] + last[-self.random.randint(2, 4) :]
        return word + word[:2] * (word in self.known)

    def _name(self) -> Pair:
        name = self.random.choice("  -").join(
            capitalised(self._invented(self.stock, self.random.choice([1, 1, 4])))
            for _ in range(self.random.choice([1, 1, 1, 2]))
        )
        name = name[: self.random.randint(2, 4)].strip(" -").upper() if self.random.random() < 0.08 else name
        return self._put(Pair(name, name), self.name_slots or self.word_slots, self.word_slots)

    def _borrowed(self) -> Pair:
        """A model had better copy an unknown word than guess. It takes a word's place, or is put in."""

        def unknown() -> str:
            return self._invented(self.source_stock, self.random.choice([1, 4, 4, 7]))

        pair, is_swapped = self.random.choice(self.pairs), self.random.random() < min(0.5, len(self.word_slots) / 2000)
        if is_swapped:
            pair, *old = self.random.choice(self.word_slots)
            pair = Pair(*map(_swapped, pair, old, [unknown()] * 2))
        sides = [text.split(" ") for text in pair]
        for _ in range(self.random.randint(not is_swapped, 1 + len(sides[0]) // 5)):
            word, place = unknown(), self.random.random()
            for words in sides:
                words.insert(1 + int(place * (len(words) - 1)), word)
        return Pair(*map(" ".join, sides))

    def _number(self) -> Pair:
        ranges = (11, 99), (100, 999), (1800, 2099), (1000, 10 ** self.random.randint(4, 7)), (1, 9), (10, 99)
        figure = self.random.choice(_NUMBERS).format(*(self.random.randint(*own) for own in ranges))
        # A language that CLDR lacks follows the other.
        styles = [own if locale_of(own) else other for own, other in (self.direction, self.direction[::-1])]
        (number,) = numbers_in(figure, "en")
        return self._put(Pair(*(" ".join(localised(number, "en", own).split()) for own in styles)), self.number_slots)

    def _placeholder(self) -> Pair:
        return self._put(Pair(*[self.random.choice(_PLACEHOLDERS)] * 2), self.name_slots or self.word_slots)

    def _title(self) -> Pair:
        return Pair(*(_STOP.sub("", text) or text for text in self.random.choice(self.short or self.pairs)))

    def _word(self) -> Pair:
        has_capital, stop = self.random.random() < 0.5, self.random.choice(["", "", "."])
        return Pair(*((capitalised(word) if has_capital else word) + stop for word in self.random.choice(self.entries)))

    def _capitals(self) -> Pair:
        return Pair(*map(str.upper, self.random.choice(self.short)))


def _swapped(text: str, old: str, new: str) -> str:
    return WORD.sub(lambda word: new if word[0] == old else word[0], text)
