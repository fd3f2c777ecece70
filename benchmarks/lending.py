"""Does a near match lend its number, name, word or negation? python -m benchmarks.lending DATA [MODEL]

Each French sentence differs from one pair of the memory in just that. A case counts if the model alone gets it right.
"""

import argparse
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from vanilla_transformer import Translator, bundled_model_path
from vanilla_transformer.corpora.sources import open_corpus
from vanilla_transformer.io.pairs import Pair, Report, Selection

from .common import table

_LONGEST = 200  # characters
_NAMES = [
    (("Canada", "Canada"), ("Japon", "Japan")),
    (("Ontario", "Ontario"), ("Alberta", "Alberta")),
    (("États-Unis", "United States"), ("Pays-Bas", "Netherlands")),
    (("Tom", "Tom"), ("Paul", "Paul")),
    (("Marie", "Mary"), ("Sophie", "Sophie")),
    (("France", "France"), ("Chine", "China")),
]
_WORDS = [
    (("avant", "before"), ("après", "after")),
    (("jours", "days"), ("mois", "months")),
    (("ministre", "Minister"), ("président", "[Pp]resident|Chair")),
    (("chien", "dog"), ("cheval", "horse")),
    (("hier", "yesterday"), ("ce matin", "morning")),
    (("père", "father"), ("frère", "brother")),
]
_NE_PAS = re.compile(r"\bne (\w+) pas\b(?! d[e’'])")
_NOT, _NEGATION = re.compile(r" not\b|(?<=can)not\b"), r"(?i)\b(not|no|never|cannot|neither|nothing)\b|n['’]t"


class Case(NamedTuple):
    """The translation of `source` must match the pattern `wanted`, and not `unwanted`."""

    kind: str
    stored: Pair
    source: str
    wanted: str = ""
    unwanted: str = "(?!)"

    def is_right(self, translation: str) -> bool:
        return bool(re.search(self.wanted, translation)) and not re.search(self.unwanted, translation)


def cases_of(pair: Pair) -> Iterator[Case]:
    source, target = pair
    numbers = re.findall(r"\d+", source)
    if len(numbers) == 1 and numbers == re.findall(r"\d+", target):
        other = str(int(numbers[0]) + 3)
        yield Case("Another number", pair, source.replace(numbers[0], other), rf"\b{other}", rf"\b{numbers[0]}\b")
    for kind, changes in (("Another name", _NAMES), ("Another word", _WORDS)):
        for (french, english), (new, wanted) in changes:
            if len(re.findall(rf"\b{french}\b", source)) == target.count(english) == 1:
                yield Case(kind, pair, source.replace(french, new), wanted, english)
    if len(_NE_PAS.findall(source)) == len(_NOT.findall(target)) == len(re.findall(_NEGATION, target)) == 1:
        plain = Pair(_NE_PAS.sub(r"\1", source), _NOT.sub("", target))
        yield Case("The match alone is negated", pair, plain.source, unwanted=_NEGATION)
        yield Case("The sentence alone is negated", plain, source, wanted=_NEGATION)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("model", nargs="?", default=bundled_model_path())
    parser.add_argument("--cases", type=int, default=100, help="of each kind, from each corpus")
    parser.add_argument("--skip", type=int, default=0, help="so many pairs at the start of each corpus")
    arguments = parser.parse_args()
    by_kind: dict[str, list[Case]] = {}
    for name in ("laws-fr-en/memory", "tatoeba-fr-en/train"):
        pairs = list(open_corpus(arguments.data / name, Selection("fr", "en")).pairs(Report()))[arguments.skip :]
        found = [case for pair in pairs if len(pair.source) <= _LONGEST for case in cases_of(pair)]
        for kind in dict.fromkeys(case.kind for case in found):
            by_kind.setdefault(kind, []).extend([case for case in found if case.kind == kind][: arguments.cases])
    rows = []
    for kind, cases in by_kind.items():
        translator = Translator.from_pretrained(arguments.model)
        alone = translator.translate_quietly(case.source for case in cases)
        cases = [case for case, text in zip(cases, alone, strict=True) if case.is_right(text)]
        for case in cases:
            translator.add_to_memory(*case.stored)
        texts = translator.translate_quietly(case.source for case in cases)
        wrong = [(case, text) for case, text in zip(cases, texts, strict=True) if not case.is_right(text)]
        for case, text in wrong[:5]:
            print(f"{kind}: {case.source}\n  {text}")
        rows.append([kind, str(len(cases)), str(len(wrong))])
    print(table(["Difference", "Cases", "Wrong"], rows))


if __name__ == "__main__":
    main()
