"""HTML. Only its text, the attributes that people read and the language are rewritten; all else keeps its spelling."""

import html
import itertools
from collections.abc import Iterator, Sequence
from html.parser import HTMLParser
from typing import NamedTuple

import regex

from ..text.inline import Kind, Piece, Span
from .document import MAX_DEPTH, TOO_DEEP, Document, Markup, Skeleton, Text, spelling_of, written
from .front_matter import FRONT_MATTER, read_front_matter
from .wrapping import flowed, unwrapped


def _names(names: str) -> frozenset[str]:
    return frozenset(names.split())


_INLINE = _names(
    "a abbr acronym b bdi bdo big br cite code data del dfn em font i img input ins kbd mark math nobr q ruby s samp "
    "small span strike strong sub sup time tt u var wbr"
)
_VOID = _names("area base br col embed hr img input link meta param source track wbr")
_NOT_LANGUAGE = _names("code kbd math pre samp script style textarea tt var")
# Each of these may lack its end tag, and then ends where one of its set begins.
_ENDED_BY = {
    "p": _names("address article aside blockquote div dl footer form h1 h2 h3 h4 h5 h6 hr ol p pre section table ul")
    | _names("dd dt header li main nav td th tr"),
    **{tag: _names(f"{tag} body") for tag in ("li", "option", "tr")},
    **dict.fromkeys(("dd", "dt"), _names("dd dt")),
    **dict.fromkeys(("td", "th"), _names("td th tr")),
}
_READ_BY_PEOPLE = _names("alt aria-label label placeholder title")
_READ_META = _names("description og:description og:title twitter:description twitter:title")
_ATTRIBUTE = regex.compile(r"""(?<![^\s/"'])([^\s/>="']++)(\s*+=\s*+)("[^"]*+"|'[^']*+'|[^\s>]*+)""")
_TEMPLATE = regex.compile(
    r"(?P<value>\{\{[^{}]{0,500}+\}\}|<%=[^%]{0,500}+%>)|\{%[^%]{0,500}+%\}|<%[^%]{0,500}+%>|" + FRONT_MATTER
)
_OTHER_CHARSET = regex.compile(r"""(?i)<meta[^<>]{0,200}charset=["']?+(?!utf-?8)""")


class Token(NamedTuple):
    """`kind` is text, start, end, empty, other, front matter, or value for what a template fills in."""

    kind: str
    line: int
    source: str
    tag: str
    attributes: dict[str, str]


_Attributes = Sequence[tuple[str, str | None]]


class _Tokeniser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.found: list[tuple[tuple[int, int], str, str, dict[str, str]]] = []

    def _add(self, kind: str, tag: str = "", attributes: _Attributes = ()) -> None:
        self.found.append((self.getpos(), kind, tag, {name: (value or "").lower() for name, value in attributes}))

    def handle_starttag(self, tag: str, attrs: _Attributes) -> None:
        self._add("empty" if tag in _VOID else "start", tag, attrs)

    def handle_startendtag(self, tag: str, attrs: _Attributes) -> None:
        self._add("empty", tag, attrs)

    def handle_endtag(self, tag: str) -> None:
        self._add("end", tag)

    def handle_data(self, data: str) -> None:
        if not self.found or self.found[-1][1] != "text":  # it comes in parts around a stray <
            self._add("text")

    def handle_comment(self, data: str) -> None:
        self._add("other")

    handle_decl = handle_pi = unknown_decl = handle_comment  # type: ignore[assignment]


def tokens_of(text: str, document: Document, first_line: int) -> list[Token]:
    """Their sources join to give `text`."""
    parser = _Tokeniser()
    try:
        parser.feed(text)
    except AssertionError as error:  # how some versions refuse <![
        raise document.fault(parser.getpos()[0] + first_line - 1, f"cannot read this as HTML ({error})") from None
    if parser.rawdata:  # closing the parser would read an unclosed tag or comment again and again
        parser._add("other" if parser.rawdata.startswith("<") else "text")
    lines = list(itertools.accumulate((len(line) + 1 for line in text.split("\n")), initial=0))
    cuts = [0, *(lines[line - 1] + column for (line, column), *_ in parser.found[1:]), len(text)]
    tokens = [
        Token(kind, line + first_line - 1, text[start:end], tag, attributes)
        for ((line, _), kind, tag, attributes), (start, end) in zip(
            parser.found, itertools.pairwise(cuts), strict=False
        )
    ]
    return [part for token in tokens for part in (_apart_from_templates(token) if token.kind == "text" else [token])]


def _apart_from_templates(token: Token) -> Iterator[Token]:
    position = 0
    for found in _TEMPLATE.finditer(token.source):
        yield token._replace(source=token.source[position : found.start()])
        yield token._replace(
            kind="value" if found["value"] else "front matter" if found["rule"] else "other", source=found[0]
        )
        position = found.end()
    yield token._replace(source=token.source[position:])


class Elements:
    """Follows the open elements, each with whether its text is to be translated."""

    def __init__(self, document: Document) -> None:
        self.document, self._open = document, [("", True)]

    @property
    def translates(self) -> bool:
        return self._open[-1][1]

    def piece(self, token: Token) -> Piece:
        """A BOUNDARY for a block's tag."""
        if token.kind == "text":
            is_kept = not self.translates and bool(token.source.strip())
            return Markup(Kind.OPAQUE, token.source) if is_kept else html.unescape(token.source)
        if token.kind == "front matter":
            return Markup(Kind.BOUNDARY, read_front_matter(token.source, self.document))
        if token.kind in ("other", "value"):
            return Markup(Kind.STANDALONE if token.kind == "other" else Kind.OPAQUE, token.source)
        source = self._leave(token) if token.kind == "end" else self._enter(token)
        if token.tag not in _INLINE and "-" not in token.tag and not self._is_inside("math", "code"):
            return Markup(Kind.BOUNDARY, source)
        kind = {"start": Kind.OPEN, "end": Kind.CLOSE}.get(
            token.kind, Kind.LINE_BREAK if token.tag == "br" else Kind.STANDALONE
        )
        return Markup(kind, source, label=token.tag)

    def _is_inside(self, *tags: str) -> bool:
        return not self.translates and any(tag in tags for tag, _ in self._open)

    def _leave(self, token: Token) -> str:
        if depths := [depth for depth, (tag, _) in enumerate(self._open) if tag == token.tag]:
            del self._open[depths[-1] :]
        return token.source

    def _enter(self, token: Token) -> Text:
        for depth in reversed(range(len(self._open))):
            if token.tag in _ENDED_BY.get(tag := self._open[depth][0], ()):
                del self._open[depth:]
            elif tag not in _INLINE:
                break
        attributes, translates = token.attributes, self.translates
        if (language := attributes.get("lang") or attributes.get("xml:lang")) and token.tag not in ("html", "body"):
            translates &= self.document.is_source(language)
        if attributes.get("translate") == "no" or "notranslate" in attributes.get("class", "").split():
            translates = False
        elif attributes.get("translate") in ("", "yes"):
            translates = True
        if token.kind == "start":
            self._open.append((token.tag, translates and token.tag not in _NOT_LANGUAGE))
        if len(self._open) > MAX_DEPTH + 1:
            raise self.document.fault(token.line, TOO_DEEP)
        parts, position = list[Text](), 0
        if token.tag == "html":
            wanted = {"lang": None if language else self.document.target_lang, "dir": self.document.new_direction}
            added = (f' {name}="{html.escape(own)}"' for name, own in wanted.items() if own and name not in attributes)
            parts, position = [token.source[:5], *added], 5
        for found in _ATTRIBUTE.finditer(token.source) if translates else ():
            parts += [token.source[position : found.start()], self._attribute(found, token)]
            position = found.end()
        return lambda: written(*parts, token.source[position:])

    def _attribute(self, found: regex.Match, token: Token) -> Skeleton:
        name, given, attributes = found[1].lower(), found[3], token.attributes
        value = unwrapped(html.unescape(given[1:-1] if given.startswith(('"', "'")) else given))
        is_description = name == "content" and attributes.get("name", attributes.get("property")) in _READ_META
        is_button = attributes.get("type") in ("button", "reset", "submit") and "name" not in attributes
        new: Text = value
        if name in ("lang", "xml:lang"):
            new = self.document.target_lang or value
        elif name == "dir" and value.lower() in ("ltr", "rtl"):
            new = self.document.new_direction or value
        elif name in _READ_BY_PEOPLE or is_description or (name == "value" and is_button):
            new = self.document.add([value], token.line).text

        def write() -> str:
            escaped = html.escape(written(new), False).replace('"', "&quot;")
            return found[0] if written(new) == value else f'{found[1]}{found[2]}"{escaped}"'

        return write


def _runs(pieces: list[tuple[Token, Piece]]) -> Iterator[list[tuple[Token, Piece]]]:
    """What is translated together. Links with no words between them, as in a menu, are not one sentence."""
    for _, group in itertools.groupby(pieces, lambda own: isinstance(own[1], Span) and own[1].kind is Kind.BOUNDARY):
        run, in_link, is_menu = list(group), False, True
        for token, piece in run:
            in_link = token.kind == "start" if token.tag == "a" else in_link
            is_menu &= in_link or not (isinstance(piece, str) and any(map(str.isalpha, piece)))
        yield from (list(own) for _, own in itertools.groupby(run, lambda own: own[0].tag == "a")) if is_menu else [run]


def read_html(text: str, document: Document, first_line: int = 1, elements: Elements | None = None) -> Skeleton:
    elements = elements or Elements(document)
    pieces = [(token, elements.piece(token)) for token in tokens_of(text, document, first_line)]
    no_break_space = "&nbsp;" if "&nbsp;" in text else "\xa0"  # XHTML may lack the entity
    runs = [_read_run(run, no_break_space, document) for run in _runs(pieces)]
    encoding = "ascii" if text.isascii() and _OTHER_CHARSET.search(text) else "utf-8"
    return lambda: (written(*runs) or text).encode(encoding, "xmlcharrefreplace").decode()


def _read_run(run: list[tuple[Token, Piece]], no_break_space: str, document: Document) -> Skeleton:
    before, inline, after = flowed([piece for _, piece in run])
    slot = document.add(inline, run[0][0].line + before.count("\n"))

    def spelt(piece: Piece) -> str:
        return (
            html.escape(piece, False).replace("\xa0", no_break_space) if isinstance(piece, str) else spelling_of(piece)
        )

    def write() -> str:
        if slot.is_changed:
            return before + "".join(map(spelt, slot.translation)) + after
        return "".join(token.source if isinstance(piece, str) else spelling_of(piece) for token, piece in run)

    return write


def is_placeholder(token: Token, closed: set[str]) -> bool:
    """As <name> in prose. `closed` are the tags that the document ever closes."""
    return token.kind == "start" and not token.attributes and token.tag not in {*closed, *_INLINE, *_ENDED_BY}
