"""Time and memory of translating one input, and one ten times its size: python -m benchmarks.growth [MODEL]

Growth in line with the input gives ratios near 10, or below. The memory is Python's and NumPy's.
"""

import argparse
import time
import tracemalloc
from collections.abc import Callable

from vanilla_transformer import Translator, bundled_model_path
from vanilla_transformer.documents.opening import open_document

from .common import table
from .machine import describe_machine

NOUNS = """chien chat maison voiture table livre arbre pomme fleur porte lit train avion école ville pain lait eau vin
chaise montre chapeau robe lune soleil jardin rue pont bateau cheval""".split()  # noqa: SIM905


def repeated(pattern: str, link: str = " ", frame: str = "@") -> Callable[[int], str]:
    """Each # is another number, so that no translation is reused."""
    return lambda count: frame.replace("@", link.join(pattern.replace("#", str(n)) for n in range(count)))


def with_terms(count: int) -> str:
    return "\n".join(f"{n} : je vois le {', le '.join(NOUNS[:count])}." for n in range(20))


# The usual size, the format, and the text of a given size.
INPUTS = {
    "Sentences in one line": (100, "lines", repeated("Il a # livres.")),
    "Clauses without a stop": (20, "lines", repeated("il a # livres", ", ")),
    "Words without a space": (100, "lines", repeated("chien#", "")),
    "Tags and placeholders in one sentence": (30, "lines", repeated("<b>le chien</b> de {a#}", " et ")),
    "Entities and invisible marks in one sentence": (10, "lines", repeated("l'&eacute;t\u200bé # &amp; Łukasz")),
    "Cells in one row": (100, "lines", repeated("# livres", "|")),
    "Glossary terms in one sentence": (3, "lines", with_terms),
    "Items of a Markdown list": (100, "markdown", repeated("- Il a **#** livres.", "\n")),
    "Paragraphs of HTML": (100, "html", repeated("<p>Il a <i>#</i> livres.</p>", "\n")),
    "Cues": (20, "srt", repeated("#\n00:00:01,000 --> 00:00:02,000\nIl a # livres,\n", "\n")),
    "Entries of PO": (100, "po", repeated('msgid "Il a # livres."\nmsgstr ""\n', "\n")),
    "Strings of JSON": (100, "json", repeated('"k#": "Il a # livres."', ",\n", "{@}")),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default=bundled_model_path())
    model, rows = parser.parse_args().model, []
    plain, steered = (Translator.from_pretrained(model, glossary=own) for own in (None, {n: f"zq{n}" for n in NOUNS}))
    for name, (size, format, text_of) in INPUTS.items():
        translator, found = steered if text_of is with_terms else plain, []
        for count, is_traced in ((size, True), (size, False), (10 * size, False), (size, True), (10 * size, True)):
            data, start = text_of(count).encode(), time.perf_counter()
            tracemalloc.start() if is_traced else None
            document = open_document(name, data, format, translator.direction())
            document.written(translator.translate_units(document.units))
            found.append(tracemalloc.get_traced_memory()[1] if is_traced else time.perf_counter() - start)
            tracemalloc.stop()
        _, short, long, small, large = found  # the first only warms up
        rows.append([name, f"{size}", f"{short:.2f}", f"{long / short:.1f}", f"{large / small:.1f}"])
    print(describe_machine(), table(["Input", "Size", "Seconds", "Time at 10×", "Memory at 10×"], rows), sep="\n")


if __name__ == "__main__":
    main()
