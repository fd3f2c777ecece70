"""SRT and WebVTT. Libraries for them renumber the cues and respell the times, so only the lines of text are read."""

import html
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import regex

from ..io.languages import UNSPACED
from ..text.inline import Kind, Piece, Span, dissolved, partners, text_of
from .document import Document, Inline, Markup, Skeleton, spelling_of
from .wrapping import unwrapped

_TIME = r"(?:\d{1,4}:)?\d\d?:\d\d?[,.]\d{1,3}"
_TIMING = regex.compile(rf"\s*({_TIME})\s*-->\s*({_TIME})(?!\d)")
_NO_CUE = regex.compile(r"(?:WEBVTT|NOTE|STYLE|REGION)(?!\S)")
_TAG = regex.compile(r"<(/?)([a-zA-Z]++)[^<>]*+>|<\d[\d:.]*+>|\{\\[^{}]*+\}")
_LANGUAGE = regex.compile(r"(?s)<lang(?:\.[^\s<>]++)? ([\w-]++)>.*?(?:</lang>|\Z)")
_NEW_SPEAKER = regex.compile(r"(?:<[^<>]*+>|\{[^{}]*+\})*?\s*(?:[-–—♪\[(]|>>|&gt;&gt;|\p{Lu}[\p{Lu} ]++:)")
_VOICE = regex.compile(r"<v[ .][^<>]*+>")
_STYLE_GOES_ON = regex.compile(r"</([ibu])>(\n)<\1>")
_ENDED = regex.compile(r"""[.?!…。？！♪\])][\s"'»”’」]*$""")
_WORD = regex.compile(r"\p{L}+")
_CUT = regex.compile(rf"(?<= )(?=[^ ?!:;»])|(?<={UNSPACED}|[、。，？！])(?!\p{{M}})(?<!\p{{ccc=9}})(?={UNSPACED})")
_LONGEST_PAUSE, _MOST_CUES = 3.0, 8  # within a sentence; seconds
_MOST_LINES = 10
_PUNCTUATION_BONUS = 8  # characters


class _Speech(NamedTuple):
    """The lines of one speaker in one cue. The tags around all of it stay where they are."""

    number: int
    lines: list[str]
    start: float
    end: float
    before: str
    inline: Inline
    after: str


def read_srt(text: str, document: Document) -> Skeleton:
    return _read(text, document, is_vtt=False)


def read_vtt(text: str, document: Document) -> Skeleton:
    if not text.startswith("WEBVTT"):
        raise document.fault(1, "a WebVTT file starts with the word WEBVTT")
    return _read(text, document, is_vtt=True)


def _read(text: str, document: Document, is_vtt: bool) -> Skeleton:
    sentences = []
    for group in _sentences(list(_speeches(text.split("\n"), document, is_vtt)), set(_WORD.findall(text))):
        source = _flat(piece for speech in group for piece in ["\n" * (speech is not group[0]), *speech.inline])
        sentences.append((group, document.add(source, group[0].number + 1)))
    return lambda: _write(text, [(group, slot.translation) for group, slot in sentences if slot.is_changed], is_vtt)


def _write(text: str, sentences: list[tuple[list[_Speech], Inline]], is_vtt: bool) -> str:
    lines = [[line] for line in text.split("\n")]
    for group, translation in sentences:
        shares = _shared_out(translation, [len(text_of(speech.inline)) for speech in group])
        # No cue may be empty, so with too few words the last ones stay on the screen.
        for speech, share in zip(group, shares + shares[-1:] * (len(group) - len(shares)), strict=True):
            written = [_written(line, is_vtt) for line in _shared_out(share, [1] * len(speech.lines[:_MOST_LINES]))]
            new = (speech.before + "\n".join(written) + speech.after).split("\n")
            lines[speech.number : speech.number + len(speech.lines)] = [new, *([] for _ in speech.lines[1:])]
    return "\n".join(itertools.chain.from_iterable(lines))


def _flat(pieces: Iterator[Piece]) -> Inline:
    return [unwrapped(piece) if isinstance(piece, str) else piece for piece in dissolved(pieces)]


def _seconds(time: str) -> float:
    return sum(float(part) * 60**power for power, part in enumerate(time.replace(",", ".").split(":")[::-1]))


def _speeches(lines: list[str], document: Document, is_vtt: bool) -> Iterator[_Speech]:
    timings, times, own, is_comment = [*map(_TIMING.match, lines), None], None, list[str](), False
    for number, line in enumerate([*lines, ""]):
        is_name = bool(line.strip() and timings[number + 1]) and (
            times is None or line.strip().isdecimal() or not lines[number - 1].strip()
        )
        is_text = bool(line.strip()) and not timings[number] and not is_name
        if own and times and (not is_text or _NEW_SPEAKER.match(line) or _VOICE.match(line)):
            yield _speech(number - len(own), own, times, document, is_vtt)
            own = []
        if is_vtt and times and line.isspace() and "".join(lines[number + 1 : number + 2]).strip():
            continue  # only an empty line ends a cue
        if not is_text:
            times, is_comment = timings[number], False
        elif is_comment or (is_vtt and not times and _NO_CUE.match(line)):
            is_comment = True
        elif times and not ("-->" in line and line[:1].isdecimal()):
            own.append(line)
        else:
            at = number + (line.strip().isdecimal() and number + 1 < len(lines))
            example = "00:01.000 --> 00:02.500" if is_vtt else "00:00:01,000 --> 00:00:02,500"
            raise document.fault(at + 1, f"expected the times of a cue, as in {example}")


def _speech(number: int, lines: list[str], times: regex.Match, document: Document, is_vtt: bool) -> _Speech:
    text, pieces, position = _STYLE_GOES_ON.sub(r"\2", "\n".join(lines).strip()), list[Piece](), 0
    while tag := _TAG.search(text, position):
        kind, spelling = Kind.STANDALONE if not tag[2] else Kind.CLOSE if tag[1] else Kind.OPEN, tag[0]
        marked = _LANGUAGE.match(text, tag.start())
        if marked and document.is_source(marked[1]):
            spelling = spelling.replace(f" {marked[1]}", f" {document.target_lang or marked[1]}")
        elif marked:
            kind, spelling = Kind.OPAQUE, marked[0]
        pieces += [text[position : tag.start()], Markup(kind, spelling, label=(tag[2] or "").lower())]
        position = marked.end() if kind is Kind.OPAQUE else tag.end()
    inline = dissolved(
        html.unescape(one) if is_vtt and isinstance(one, str) else one for one in [*pieces, text[position:]]
    )
    pairs, first, last = partners(inline), 0, len(inline)
    while first < last and isinstance(inline[first], Span) and pairs.get(first, last - 1) == last - 1:
        first, last = first + 1, last - (first in pairs)
    before, after = _written(inline[:first], is_vtt), _written(inline[last:], is_vtt)
    return _Speech(number, lines, _seconds(times[1]), _seconds(times[2]), before, inline[first:last], after)


def _sentences(speeches: list[_Speech], words: set[str]) -> Iterator[list[_Speech]]:
    """A capital starts a sentence if the file has that word without one too. Otherwise it may be a name."""
    group: list[_Speech] = []
    for speech in filter(lambda speech: _WORD.search(text_of(speech.inline)), speeches):
        first = _WORD.search(text_of(speech.inline))[0]
        if group and (
            len(group) == _MOST_CUES
            or speech.start - group[-1].end > _LONGEST_PAUSE
            or _NEW_SPEAKER.match(speech.lines[0])
            or _VOICE.findall(speech.lines[0]) not in ([], _VOICE.findall(group[0].lines[0]))
            or (_ENDED.search(text_of(group[-1].inline)) and not first.islower())
            or (first != first.lower() and first.lower() in words)
        ):
            yield group
            group = []
        group.append(speech)
    yield from [group] if group else ()


def _shared_out(inline: Inline, weights: Sequence[int]) -> list[Inline]:
    """In about these proportions, cut between words and outside any pair of tags. Too few words give fewer parts."""
    pairs, words, closing = partners(inline), [list[Piece]()], 0
    for index, piece in enumerate(inline):
        closing = max(closing, pairs.get(index, 0))
        parts: list[Piece] = [piece]
        if isinstance(piece, str) and index >= closing:
            parts = [*_CUT.split(piece), *[""] * (piece.endswith(" ") and index + 1 < len(inline))]  # before a tag
        words[-1].append(parts[0])
        words += [[part] for part in parts[1:]]
    ends = list(itertools.accumulate(len(text_of(word)) for word in words))
    count, cuts = min(len(weights), len(words)), [0]
    for place in range(1, count):
        wanted = ends[-1] * sum(weights[:place]) / sum(weights)

        def cost(cut: int, wanted: float = wanted) -> float:
            is_pause = text_of(words[cut - 1]).rstrip().endswith(tuple(",.;:?!、。，"))
            return abs(ends[cut - 1] - wanted) - _PUNCTUATION_BONUS * is_pause

        cuts.append(min(range(cuts[-1] + 1, len(words) - (count - place) + 1), key=cost))
    return [dissolved(itertools.chain(*words[start:end])) for start, end in itertools.pairwise([*cuts, len(words)])]


def _written(inline: Inline, is_vtt: bool) -> str:
    def spelt(text: str) -> str:
        return html.escape(text, False) if is_vtt else text.replace("-->", "→")

    return "".join(spelt(piece) if isinstance(piece, str) else spelling_of(piece) for piece in inline).strip(" ")
