"""How well words are linked, by people's links and tags: python -m benchmarks.links DATA [MODEL]"""

import argparse
import re
from pathlib import Path

from vanilla_transformer import Translator, bundled_model_path
from vanilla_transformer.io.lines import read_lines

TAGGED = re.compile(r'<g id="(\d+)">(.*?)</g>')


def alignment_error_rate(translator: Translator, prefix: Path) -> float:
    """Och and Ney (2000). In the file, 3-4 is a sure link and 3p4 a possible one."""
    sources, targets, lines = (list(read_lines(Path(f"{prefix}.{ending}"))) for ending in ("fr", "en", "links"))
    agreed = total = 0
    for scored, line in zip(translator.score(sources, targets, alignment=True), lines, strict=True):
        found = set(scored.alignment or ())
        sure, possible = (
            {(int(i), int(j)) for i, j in re.findall(rf"(\d+){mark}(\d+)", line)} for mark in ("-", "[-p]")
        )
        agreed += len(found & sure) + len(found & possible)
        total += len(found) + len(sure)
    return 100 * (1 - agreed / total)


def tags_on_their_terms(translator: Translator, sources: list[str], references: list[str]) -> tuple[int, int]:
    """Counts the tags that enclose just what the reference's do, and those whose term is in the translation at all."""
    exact = present = 0
    for translation, reference in zip(translator.translate_quietly(sources), references, strict=True):
        found, bare = dict(TAGGED.findall(translation.lower())), TAGGED.sub(r"\2", translation.lower())
        for key, term in TAGGED.findall(reference.lower()):
            if re.search(rf"\b{re.escape(term)}\b", bare):
                present += 1
                exact += found.get(key) == term
    return exact, present


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("model", nargs="?", default=bundled_model_path())
    arguments = parser.parse_args()
    translator = Translator.from_pretrained(arguments.model)
    print(f"Alignment error rate: {alignment_error_rate(translator, arguments.data / 'alignment/hansards'):.1f}")
    sides = (list(read_lines(arguments.data / f"tags/terms.{language}")) for language in ("fr", "en"))
    exact, present = tags_on_their_terms(translator, *sides)
    print(f"Tags exactly on their term: {exact} of {present} ({exact / present:.1%})")


if __name__ == "__main__":
    main()
