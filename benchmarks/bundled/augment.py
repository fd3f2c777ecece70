"""Makes French-English pairs of the kinds that Tatoeba lacks: python benchmarks/bundled/augment.py PREFIX > extra.tsv

A model trained on Tatoeba alone ends every translation after about 15 words, and cannot copy a name, a number or
a technical word. All the pairs here are made from the training pairs, by joining them or by swapping one word.
"""

import random
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator

from vanilla_training.corpus.sources import open_corpus

from vanilla_transformer.io.pairs import Pair, Report, Selection

LINKS = [
    (", ", ", "),
    (", ", ", "),
    (" et ", " and "),
    (", mais ", ", but "),
    (", et ", ", and "),
    (", puis ", ", then "),
]
COUNTING = {"trois": "three", "quatre": "four", "cinq": "five", "dix": "ten", "vingt": "twenty", "trente": "thirty"}
JOINED, MOST_PARTS = 16_000, 7
RENAMED, RENUMBERED, REWORDED = 20_000, 12_000, 16_000
WORD = re.compile(r"[^\W_]+(?:-\w+)*")


class Augmenter:
    def __init__(self, pairs: list[Pair]) -> None:
        self.pairs, self.random = pairs, random.Random(0)
        self.inside = Counter(word for pair in pairs for text in pair for word in WORD.findall(text)[1:])
        self.french, english = ({w for pair in pairs for w in WORD.findall(pair[side].lower())} for side in (0, 1))
        self.english = sorted(word for word in english - self.french if word.isalpha() and len(word) > 3)
        self.stock = sorted(word for word in english | self.french if word.isalpha() and len(word) > 3)

    def is_name(self, word: str) -> bool:
        return self.inside[word] > self.inside[word.lower()]

    def joined(self) -> Iterator[Pair]:
        statements = [pair for pair in self.pairs if all(text.endswith(".") and text.count(".") == 1 for text in pair)]

        def continued(text: str) -> str:
            return text if self.is_name((WORD.findall(text) or [""])[0]) else text[0].lower() + text[1:]

        for _ in range(JOINED):
            pair, *others = self.random.sample(statements, self.random.randint(2, MOST_PARTS))
            for other in others:
                sides = zip(pair, self.random.choice(LINKS), other, strict=True)
                pair = Pair(*(text[:-1] + link + continued(addition) for text, link, addition in sides))
            yield pair

    def swapped(self, count: int, twin: Callable[[str], str | None], new: Callable[[], str]) -> Iterator[Pair]:
        """Pairs in which a French word and its English `twin` have both become a `new` word."""
        slots = []
        for pair in self.pairs:
            french, english = map(WORD.findall, pair)
            slots += [(pair, w, twin(w)) for w in french if french.count(w) == english.count(twin(w)) == 1]
        for pair, *words in self.random.choices(slots, k=count):
            word = new()
            yield Pair(*(re.sub(rf"\b{old}\b", word, text) for old, text in zip(words, pair, strict=True)))

    def invented(self) -> str:
        while True:
            first, second = self.random.sample(self.stock, 2)
            word = first[: self.random.randint(1, 5)] + second[-self.random.randint(2, 4) :]
            if word not in self.french:
                return word

    def name(self) -> str:
        parts = [self.invented().capitalize() for _ in range(self.random.choice([1, 1, 1, 1, 2]))]
        name = self.random.choice(" -").join(parts)
        return name[: self.random.randint(2, 4)].strip(" -").upper() if self.random.random() < 0.08 else name

    def number(self) -> str:
        return str(self.random.randint(11, 10 ** self.random.choice([2, 2, 2, 3, 3, 4, 5])))

    def term(self) -> str:
        if self.random.random() < 0.4:
            return self.invented()
        return " ".join(self.random.sample(self.english, self.random.choice([1, 1, 2])))

    def all(self) -> Iterator[Pair]:
        yield from self.joined()
        yield from self.swapped(
            RENAMED, lambda w: w if len(w) > 2 and w.istitle() and self.is_name(w) else None, self.name
        )
        yield from self.swapped(RENUMBERED, lambda w: w if w.isdigit() else COUNTING.get(w), self.number)
        yield from self.swapped(REWORDED, lambda w: w if len(w) > 3 and w.islower() else None, self.term)


def main() -> None:
    pairs = list(open_corpus(sys.argv[1], Selection("fr", "en")).pairs(Report()))
    print("fr\ten")
    for pair in Augmenter(pairs).all():
        print("\t".join(pair))


if __name__ == "__main__":
    main()
