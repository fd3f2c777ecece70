"""Splits text into the segments that a model translates, and the spacing between them."""

import re

import sentencex

from ...io.languages import base_language
from ...io.lines import LINE_BREAKS

_INITIAL = re.compile(r"(?:^|\s)(\w)\.\s*$")


def split_sentences(text: str, language: str) -> list[str]:
    """Pieces that join to give `text`: sentences with their spacing, and line breaks."""
    pieces = []
    for line in filter(None, LINE_BREAKS.split(text)):
        start = searched = 0
        for sentence in sentencex.segment(base_language(language), line)[:-1]:
            found = line.find(sentence, searched)
            if found < 0 or not sentence.strip():
                continue
            searched = found + len(sentence)
            initial = _INITIAL.search(sentence)
            if not (initial and initial[1].isupper() and initial[1] != "I"):  # "M. Dupont" goes on
                pieces.append(line[start:searched])
                start = searched
        pieces.append(line[start:])
    return [piece for piece in pieces if piece]
