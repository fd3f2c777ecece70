"""A page of the sentences on which several systems differ most."""

from collections.abc import Sequence
from html import escape

import regex
from sacrebleu.metrics import CHRF

from vanilla_transformer.io.languages import LETTER
from vanilla_transformer.io.pairs import Pair

SENTENCES = 50
_WORD = regex.compile(rf"({LETTER}+|\S)")
_STYLE = """body { font: 16px/1.5 system-ui, sans-serif; max-width: 60em; margin: 2em auto; padding: 0 1em }
table { border-collapse: collapse; width: 100%; margin-bottom: 1.5em } caption { text-align: left; font-weight: bold }
th, td { text-align: left; vertical-align: top; padding: .2em .6em; border-top: 1px solid #ddd }
th { font-weight: normal; color: #555; width: 12em } td + td { width: 4em; text-align: right } pre { overflow: auto }
mark { background: #ffe3d6 } th, td { overflow-wrap: anywhere }"""


def _marked(text: str, reference: str) -> str:
    known = set(_WORD.findall(reference.casefold()))
    parts = enumerate(_WORD.split(text))
    return "".join(f"<mark>{escape(p)}</mark>" if n % 2 and p.casefold() not in known else escape(p) for n, p in parts)


def _row(label: str, markup: str, score: str = "") -> str:
    return f'<tr><th scope="row">{escape(label)}</th><td dir="auto">{markup}</td><td>{score}</td></tr>'


def comparison_page(summary: str, names: Sequence[str], outputs: Sequence[Sequence[str]], pairs: Sequence[Pair]) -> str:
    chrf, by_pair = CHRF(), list(zip(*outputs, strict=True))
    differing = [row for row, texts in enumerate(by_pair) if len(set(texts)) > 1]
    scores = {row: [chrf.sentence_score(text, [pairs[row].target]).score for text in by_pair[row]] for row in differing}
    tables = []
    for row in sorted(differing, key=lambda row: min(scores[row]) - max(scores[row]))[:SENTENCES]:
        source, reference = pairs[row]
        rows = [_row("Source", escape(source)), _row("Reference", escape(reference), "chrF")]
        for name, text, score in zip(names, by_pair[row], scores[row], strict=True):
            rows.append(_row(name, _marked(text, reference), f"{score:.0f}"))
        tables.append(f"<table><caption>Sentence {row + 1:,}</caption>{''.join(rows)}</table>\n")
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>Translations compared</title><style>{_STYLE}</style>
<h1>Translations compared</h1><pre>{escape(summary)}</pre>
<p>The systems differ on {len(differing):,} of {len(pairs):,} sentences. These {len(tables)} have the widest
gap in chrF. <mark>Marked</mark> words are not in the reference.</p>
{"".join(tables)}</html>
"""
