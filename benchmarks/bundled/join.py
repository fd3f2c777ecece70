"""Joins short French-English pairs into long ones: python benchmarks/bundled/join.py PREFIX > joined.tsv

Tatoeba has few long sentences, and a model trained on it alone ends every translation after about 15 words.
"""

import random
import sys
from collections import Counter

from vanilla_training.corpus.pairs import Report, Selection
from vanilla_training.corpus.sources import open_corpus

LINKS = [
    (", ", ", "),
    (", ", ", "),
    (" et ", " and "),
    (", mais ", ", but "),
    (", et ", ", and "),
    (", puis ", ", then "),
]
COUNT, MOST_PARTS = 30_000, 7


def main() -> None:
    pairs = list(open_corpus(sys.argv[1], Selection("fr", "en")).pairs(Report()))
    inside = Counter(word for pair in pairs for text in pair for word in text.split()[1:])
    statements = [pair for pair in pairs if all(text.endswith(".") and text.count(".") == 1 for text in pair)]

    def continued(text: str) -> str:
        first, lowered = text.split()[0], text[0].lower() + text[1:]
        return text if inside[first] > inside[lowered.split()[0]] else lowered  # names and "I" keep their capital

    generator = random.Random(0)
    print("fr\ten")
    for _ in range(COUNT):
        joined, *others = generator.sample(statements, generator.randint(2, MOST_PARTS))
        for other in others:
            sides = zip(joined, generator.choice(LINKS), other, strict=True)
            joined = [text[:-1] + link + continued(addition) for text, link, addition in sides]
        print("\t".join(joined))


if __name__ == "__main__":
    main()
