"""Messages in ICU's syntax, whose plurals and selects have a message in each branch."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import regex

from ..io.languages import LETTER, locale_of
from ..text.inline import MARK, Kind, Piece, Span, Unit, dissolved, partners, text_of
from ..text.rules import A_NUMBER
from .document import MAX_DEPTH, TOO_DEEP, Document, Inline, Skeleton, count_that

_CHOICE = r"\{\s*+[^\s,{}]++\s*+,\s*+(?P<choice>plural|selectordinal|select)\s*+,(?:\s*+offset:\s*+\d++)?"
_HAS_CHOICE, _IS_ICU = regex.compile(_CHOICE), regex.compile(rf"{_CHOICE}|\w''\w")
_TOKEN = regex.compile(
    rf"(?s){_CHOICE}|(?P<kept>\{{[^{{}}]*+\}}|'[{{}}#](?:[^']|'')*+'?)|<(?P<closes>/)?(?P<tag>\w++)[\w ]*+(?P<lone>/)?>"
    rf"|''|[^'{{}}#<{MARK}]++|.|$"
)
_BRANCH, _END = regex.compile(r"\s*+([^\s{}]++)\s*+\{"), regex.compile(r"\s*+\}")
_ENDINGS = regex.compile(
    rf"(?<!{LETTER})(?P<stem>{LETTER}++)(?P<head>{_CHOICE})(?:(?P<key>\s*+[^\s{{}}]++\s*+)\{{(?P<ending>\p{{L}}*+)\}})++\s*+\}}"
)
_DEEPEST_GROWTH = 3  # plurals inside plurals multiply their new branches
Writer = Callable[[], Inline]


@dataclass(frozen=True, eq=False)
class _Syntax(Span):
    """To the format around the message, it is text."""

    write: Writer = list


def read_message(text: str, document: Document, line: int) -> Skeleton:
    if _IS_ICU.search(text):
        write = _Reader(Unit.of([text]), document, line).message(None, 0)
        return lambda: text_of(dissolved(write()))
    slot = document.add([text], line)
    # It may yet be ICU, where an apostrophe before a brace would start a quotation.
    return slot.text if "'{" in text else lambda: slot.text().replace("'{", "’{")


def read_inline(inline: Inline, document: Document, line: int) -> Writer:
    """For the catalogues in which only a message with branches is ICU's."""
    unit = Unit.of(inline)
    if not _HAS_CHOICE.search(unit.text):
        slot = document.add(inline, line)
        return lambda: slot.translation
    reader = _Reader(unit, document, line)
    write = reader.message(None, 0)
    for pair in partners(unit.spans).items():
        if len({reader.message_of.get(unit.spans[index]) for index in pair}) > 1:
            raise document.fault(line, "a pair of tags crosses the branches of this ICU message")
    return lambda: dissolved(write())


@functools.cache
def _counts_by_category(language: str | None) -> dict[str, str]:
    """A sample for each plural form that everyday counts call for."""
    locale = locale_of(language)
    if locale is None:
        return {}
    categories = dict.fromkeys(map(locale.plural_form, range(200)))
    return {own: count_that(lambda number: locale.plural_form(number) == own) for own in categories}  # noqa: B023


def _is_spelt_out(category: str, keys: set[str], language: str | None) -> bool:
    """Whether branches such as =1 serve all its counts."""
    locale = locale_of(language)
    return not locale or all(f"={count}" in keys for count in range(200) if locale.plural_form(count) == category)


def _with_whole_words(found: regex.Match) -> str:
    """An ending cannot be translated, so chat{n, plural, one {} other {s}} gets the whole word in each branch."""
    branches = zip(found.captures("key"), found.captures("ending"), strict=True)
    return found["head"] + "".join(f"{key}{{{found['stem']}{ending}}}" for key, ending in branches) + "}"


class _Reader:
    def __init__(self, unit: Unit, document: Document, line: int) -> None:
        unit = Unit(_ENDINGS.sub(_with_whole_words, unit.text), unit.spans)
        self.unit, self.document, self.line, self.position = unit, document, line, 0
        self.message_of: dict[Span, int] = {}  # for each span of the format, where its message starts

    def _take(self, pattern: regex.Pattern) -> regex.Match | None:
        found = pattern.match(self.unit.text, self.position)
        self.position = found.end() if found else self.position
        return found

    def _broken(self) -> Exception:
        return self.document.fault(self.line, f"the braces of the ICU message {str(self.unit)[:40]!r} do not match")

    def message(self, count: str | None, depth: int) -> Writer:
        """Reads up to the brace that ends its branch. Within a plural, `count` is a sample for its #."""
        if depth > MAX_DEPTH:
            raise self.document.fault(self.line, TOO_DEEP)
        pieces, as_written, start = list[Piece](), list[Piece](), self.position
        while (token := self._take(_TOKEN)) and token[0] != ("}" if depth else ""):
            piece = self._piece(token, count, depth)
            pieces.append(piece)
            as_written.append(token[0] if isinstance(piece, str) else piece)
            if token[0] == MARK and isinstance(piece, Span):
                self.message_of[piece] = start
        slot = self.document.add(pieces, self.line)

        def write() -> Inline:
            new = [self._spelt(one, count is not None) if isinstance(one, str) else one for one in slot.translation]
            chosen = new if slot.is_changed else as_written
            return [part for one in chosen for part in (one.write() if isinstance(one, _Syntax) else [one])]

        return write

    def _piece(self, token: regex.Match, count: str | None, depth: int) -> Piece:
        source = list(self.unit.between(*token.span()))
        if token[0] in ("", "{"):
            raise self._broken()
        if token["choice"]:
            return _Syntax(Kind.OPAQUE, self._branches(token, count, depth))
        if token["kept"]:
            return _Syntax(Kind.OPAQUE, source.copy, sample=A_NUMBER if "number" in token[0] else "")
        if token["tag"]:
            kind = Kind.LINE_BREAK if token["tag"] == "br" else Kind.STANDALONE if token["lone"] else Kind.OPEN
            return _Syntax(Kind.CLOSE if token["closes"] else kind, source.copy, label=f"ICU {token['tag']}")
        if token[0] == "#" and count is not None:
            return _Syntax(Kind.OPAQUE, source.copy, sample=count)
        return "'" if token[0] == "''" else source[0]

    def _branches(self, head: regex.Match, count: str | None, depth: int) -> Writer:
        """A plural gains the branches that the target language needs, as translations of its `other`."""
        counts = _counts_by_category(self.document.target_lang) if head["choice"] == "plural" else {}
        branches, keys = list[tuple[str, Writer]](), set[str]()
        while branch := self._take(_BRANCH):
            keys.add(branch[1])
            own = count if head["choice"] == "select" else counts.get(branch[1], A_NUMBER)
            if branch[1] == "other":
                other = len(branches), self.position, branch[0]
            branches.append((branch[0], self.message(own, depth + 1)))
        end = self._take(_END)
        if not end:
            raise self._broken()
        needed = [key for key in counts if key not in keys and not _is_spelt_out(key, keys, self.document.target_lang)]
        for category in reversed(needed if "other" in keys and depth < _DEEPEST_GROWTH else []):
            index, self.position, spelling = other
            branches.insert(index, (spelling.replace("other", category), self.message(counts[category], depth + 1)))
        self.position = end.end()
        return lambda: [head[0], *(piece for key, write in branches for piece in (key, *write(), "}")), end[0]]

    def _spelt(self, text: str, in_plural: bool) -> str:
        """Unless the source doubles its apostrophes, as not all dialects do, one that could quote is curled."""
        apostrophe, instead = ("'", "''") if "''" in self.unit.text else (r"'(?=[{}#'<>]|$)|(?<=['{}#])'", "’")
        return regex.sub(r"[{}#]+" if in_plural else r"[{}]+", r"'\g<0>'", regex.sub(apostrophe, instead, text))
