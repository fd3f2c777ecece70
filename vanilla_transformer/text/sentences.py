"""Finds where sentences end."""

import itertools
from collections.abc import Iterator

import regex
import sentencex

from ..io.languages import base_language
from ..io.lines import LINE_BREAKS

# Unicode's sentence terminals, less the Burmese comma, and with the Tibetan shad. Khmer's "។ល។" means "etc.".
_OTHER_STOP = r"(?![.!?．၊])[\p{Sentence_Terminal}།༎](?!ល។)(?<!។ល។)"
_OTHER_END = regex.compile(rf"(?:{_OTHER_STOP}\s*+)++(?P<closes>[\p{{Pe}}\p{{Pf}}])?")
_MAY_HAVE_SEVERAL = regex.compile(r"[\p{Sentence_Terminal}།༎…\n\r\v\f\x1c-\x1e\x85\u2028\u2029]\P{L}*+\p{L}")
_LATIN_STOP = regex.compile(r"[.!?…．][\s\p{P}]*$")
_INITIAL = regex.compile(r"(?r)(?<!\S)(?!I)\p{Lu}\.\s*+")  # "M. Dupont" goes on
_RUN_TOGETHER = regex.compile(r"(?<=\p{Ll}{2}[.!?])\p{Lu}|(?<=[\d)][.!?])\p{Lu}\p{Ll}|(?<=[!?．])\p{Lo}")
_OPENING, _CLOSING = regex.compile(r"[\p{Ps}\p{Pi}]"), regex.compile(r"[\p{Pe}\p{Pf}]")


def _latin_ends(line: str, language: str | None) -> Iterator[int]:
    """sentencex knows abbreviations, but also cuts at Burmese commas, and inside Persian figures and Tamil initials."""
    end = 0
    for sentence in sentencex.segment(base_language(language) or "en", line)[:-1]:
        start = line.find(sentence, end)
        if start < 0 or not sentence.strip():
            continue
        end = start + len(sentence)
        has_stop = _LATIN_STOP.search(sentence.rstrip()[-10:])
        is_apart = line[end - 1].isspace() or line[end : end + 1].isspace() or _RUN_TOGETHER.match(line, end)
        if has_stop and is_apart and not _INITIAL.match(sentence):
            yield end


def _other_ends(line: str) -> Iterator[int]:
    """The stops of other scripts need no space after them. One inside brackets or a quotation ends nothing."""
    depth, start = 0, 0
    for stop in _OTHER_END.finditer(line):
        stretch = line[start : stop.end()]
        depth = max(0, depth + len(_OPENING.findall(stretch)) - len(_CLOSING.findall(stretch)))
        start = stop.end()
        if not depth and not (stop["closes"] and stop["closes"] in ")）」』"):
            yield stop.end()


def split_sentences(text: str, language: str | None) -> list[str]:
    """Gives pieces that join to `text`: sentences with their spacing, and line breaks."""
    if not _MAY_HAVE_SEVERAL.search(text):
        return [text]
    pieces = []
    for line in filter(None, LINE_BREAKS.split(text)):
        cuts = sorted({0, *_latin_ends(line, language), *_other_ends(line), len(line)})
        pieces += [line[start:end] for start, end in itertools.pairwise(cuts)]
    return pieces
