"""Cuts a text into sentences with the standard library alone, since a model drops all but one of several."""

import re
from collections.abc import Callable, Iterator, Sequence

# A model goes astray on sources longer than any it was trained on; very short pieces lose their context.
_SHORTEST_LIMIT, _LIMIT_IF_UNKNOWN = 64, 256
_CLOSERS = r"(?:\s?»|[\"'”“’«)\]」』）](?<!\s.))*"
# The stops of other scripts end a sentence even without a space after them.
_END = re.compile(rf"(?<![.!?…])[.!?…]++{_CLOSERS}(?=\s)|[。！？｡][”’」』）]*|[؟۔।॥។៕།።፧။։]++{_CLOSERS}")
_LAST_WORD, _NEXT = re.compile(r"[\w.]*$"), re.compile(r"\s*+[\"'“‘«„(\[]?\s?(.?)")
# An initial, a word with stops inside, a capital and consonants such as "Mrs", or one of a few other titles.
_ABBREVIATION = re.compile(r"[^\W\dI]|\w{1,2}(?:\.\w{1,2})+|[A-Z][b-df-hj-np-tv-xz]{1,3}|MM|Mme|Mlle|Prof|Sra|Gen|Gov")
_ORDINALS_HAVE_A_STOP = {"cs", "da", "de", "et", "fi", "hr", "hu", "is", "lv", "nb", "no", "pl", "sk", "sl", "sr", "tr"}
_UNSPACED = {"ja", "jpn", "zh", "zho", "cmn"}
# From the best place to cut an over-long sentence to the worst.
_CUTS = [re.compile(pattern) for pattern in (r"[;:.!?]\s+|[。；]", r",\s+|[、，]", r"\s+")]


def segment_limit(longest_source: int | None) -> int:
    """The most tokens to translate at once, for a model whose longest source in training had so many."""
    return max(longest_source or _LIMIT_IF_UNKNOWN, _SHORTEST_LIMIT)


def split_long(sentence: str, fits: Callable[[str], bool]) -> list[str]:
    """Pieces that join to give `sentence`, halved at punctuation or spaces until each `fits`."""
    if len(sentence) < 2 or fits(sentence):
        return [sentence]
    cut = middle = len(sentence) // 2
    for pattern in _CUTS:
        places = [match.end() for match in pattern.finditer(sentence, middle // 2, middle + middle // 2)]
        if places:
            cut = min(places, key=lambda place: abs(place - middle))
            break
    return split_long(sentence[:cut], fits) + split_long(sentence[cut:], fits)


def _code(language: str | None) -> str:
    return re.split(r"[-_]", (language or "").lower())[0]


def _first_character(line: str, start: int) -> str:
    """After any spaces and opening mark."""
    found = _NEXT.match(line, start)
    return found[1] if found else ""


def _ends_sentence(line: str, start: int, stop: re.Match[str], language: str | None) -> bool:
    """The sentence began at `start`."""
    following = _first_character(line, stop.end())
    if following in (",", ";", ":") or (following.islower() and stop[0] not in ".!?"):
        return False
    if stop[0] != ".":
        return True
    word = _LAST_WORD.search(line, max(0, stop.start() - 20), stop.start())[0]  # type: ignore[index]
    if word.isdigit():
        return len(word) > 2 or _code(language) not in _ORDINALS_HAVE_A_STOP
    # As in "No. 5" or "etc. and". Where a sentence has no capital, the next need have none.
    goes_on = following.isdigit() or (following.islower() and not _first_character(line, start).islower())
    if len(word) <= 3 and goes_on:
        return False
    return not _ABBREVIATION.fullmatch(word.capitalize() if following.islower() else word)


def _sentences(text: str, language: str | None) -> Iterator[str]:
    """They keep their spacing, and so join to give `text`."""
    for line in re.split(r"(?<=[\t\n\r\v\f\x85\u2028\u2029])", text):
        start = 0
        for stop in _END.finditer(line):
            if _ends_sentence(line, start, stop, language):
                yield line[start : stop.end()]
                start = stop.end()
        yield line[start:]


def split_text(text: str, language: str | None, fits: Callable[[str], bool]) -> tuple[list[str], list[str]]:
    """Gives the segments to translate, and the gaps: what stands before each of them, and after the last."""
    segments, gaps = [], [""]
    for sentence in _sentences(text, language):
        for piece in split_long(sentence, fits):
            if any(map(str.isalpha, piece)):
                gaps[-1] += piece[: len(piece) - len(piece.lstrip())]
                segments.append(piece.strip())
                gaps.append(piece[len(piece.rstrip()) :])
            else:  # a model would invent words for it
                gaps[-1] += piece
    return segments, gaps


def join_text(translations: Sequence[str], gaps: Sequence[str], language: str | None) -> str:
    """The reverse of `split_text`. Where the source had no space between two sentences, the target may need one."""
    space = "" if _code(language) in _UNSPACED else " "
    between = [gap or space for gap in gaps[1:-1]]
    return gaps[0] + "".join(text + gap for text, gap in zip(translations, [*between, gaps[-1]], strict=False))
