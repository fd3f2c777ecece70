"""Messages in ICU's syntax, whose plurals and selects have a message in each branch."""

import regex

from ..io.languages import locale_of
from ..text.prepare.shields import Kind
from .document import MAX_DEPTH, TOO_DEEP, Document, count_that
from .inline import Code, Inline, Marked, Piece, joined

_CHOICE = r"\{\s*+[^\s,{}]++\s*+,\s*+(?P<choice>plural|selectordinal|select)\s*+,(?:\s*+offset:\s*+\d++)?"
_IS_ICU = regex.compile(rf"{_CHOICE}|\w''\w")
_TOKEN = regex.compile(
    rf"(?s){_CHOICE}|(?P<kept>\{{[^{{}}]*+\}}|'[{{}}#](?:[^']|'')*+'?)|<(?P<closes>/)?(?P<tag>\w++)[\w ]*+(?P<lone>/)?>"
    r"|''|[^'{}#<]++|.|$"
)
_BRANCH, _END = regex.compile(r"\s*+([^\s{}]++)\s*+\{"), regex.compile(r"\s*+\}")


def translate_message(text: str, document: Document, line: int) -> str:
    if _IS_ICU.search(text):
        return _Reader(text, document, line).message(None, 0)
    new = document.text(text, line)
    return new if "'{" in text else new.replace("'{", "’{")  # it may yet be ICU, where that would start a quotation


def translate_inline(inline: Inline, document: Document, line: int) -> Inline:
    """For the catalogues in which only a message with branches is ICU's."""
    marked = Marked(inline)
    if not regex.search(_CHOICE, marked.text):
        return document.translate(inline, line)
    text = regex.sub(r"'(?=\{g\d)", "’", marked.text)  # before a code, it starts no quotation
    if (translation := marked.restored(_Reader(text, document, line).message(None, 0))) is None:
        raise document.fault(line, "a pair of tags crosses the branches of this ICU message")
    return translation


class _Reader:
    def __init__(self, text: str, document: Document, line: int) -> None:
        self.text, self.document, self.line, self.position = text, document, line, 0

    def _take(self, pattern: regex.Pattern) -> regex.Match | None:
        if found := pattern.match(self.text, self.position):
            self.position = found.end()
        return found

    def _broken(self) -> Exception:
        return self.document.fault(self.line, f"the braces of the ICU message {self.text[:40]!r} do not match")

    def message(self, count: str | None, depth: int) -> str:
        """Up to the brace that ends its branch. Within a plural, `count` is a number for its # to stand for."""
        if depth > MAX_DEPTH:
            raise self.document.fault(self.line, TOO_DEEP)
        inline, sources = list[Piece](), []
        end = "}" if depth else ""
        while (token := self._take(_TOKEN)) and token[0] != end:
            if token[0] in ("", "{"):
                raise self._broken()
            if token["choice"]:
                inline.append(Code(Kind.NAME, token[0] + self._branches(token["choice"], count, depth)))
            elif token["kept"]:
                inline.append(Code(Kind.NUMBER if "number" in token[0] else Kind.NAME, token[0]))
            elif token["tag"]:
                kind = Kind.SYMBOL if token["tag"] == "br" else Kind.TAG if token["lone"] else Kind.OPEN
                inline.append(Code(Kind.CLOSE if token["closes"] else kind, token[0], token["tag"]))
            elif token[0] == "#" and count is not None:
                inline.append(Code(Kind.NUMBER, "#", count))
            else:
                inline.append("'" if token[0] == "''" else token[0])
            sources.append(token[0] if isinstance(inline[-1], str) else inline[-1].content)
        translation = self.document.translate(inline, self.line)
        return "".join(sources) if translation == joined(inline) else self._written(translation, count is not None)

    def _branches(self, choice: str, count: str | None, depth: int) -> str:
        locale, written = locale_of(self.document.target_lang), ""
        while branch := self._take(_BRANCH):
            if choice == "plural" and locale:
                count = count_that(lambda number: locale.plural_form(number) == branch[1])
            elif choice != "select":
                count = ""
            written += branch[0] + self.message(count, depth + 1) + "}"
        if not (end := self._take(_END)):
            raise self._broken()
        return written + end[0]

    def _written(self, inline: Inline, in_plural: bool) -> str:
        """Unless the source doubles its apostrophes, as not all dialects do, one that could quote is curled."""
        apostrophe, instead = ("'", "''") if "''" in self.text else (r"'(?=[{}#'<>]|$)|(?<=['{}#])'", "’")

        def spelt(text: str) -> str:
            return regex.sub(r"[{}#]+" if in_plural else r"[{}]+", r"'\g<0>'", regex.sub(apostrophe, instead, text))

        return "".join(spelt(piece) if isinstance(piece, str) else piece.content for piece in inline)
