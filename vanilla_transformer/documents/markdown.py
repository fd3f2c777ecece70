"""CommonMark with tables, footnotes and formulas. A paragraph is replaced where it stands, so the rest is untouched."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import regex
from markdown_it import MarkdownIt
from markdown_it.token import Token
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.footnote import footnote_plugin

from ..text.prepare.shields import Kind
from .document import MAX_DEPTH, TOO_DEEP, Document
from .html import FRONT_MATTER, Elements, is_placeholder, tokens_of, translate_html
from .inline import Code, Inline, Piece, joined, source_of, text_of
from .wrapping import unwrapped, wrapped

_NOT_MARKDOWN = regex.compile(FRONT_MATTER + r"|(?ms:^\{% highlight (?:(?!^\{% highlight ).)*?\{% endhighlight %\})")
# Alerts, and the directives of site generators.
_KEPT_LINE = regex.compile(r"(?:\[![\w-]+\][+-]?|\[TOC\]|\{%.*%\}|\{\{[<%].*\}\}|\{:.*\})\s*$|:::|(?:!!!|\?\?\?\+?) ")
_TITLE, _DEFINITION, _ADMONITION = map(regex.compile, (r"\[![\w-]+\]", r": ", r"!!! |\?\?\?"))
_LONE_TAG = regex.compile(r"\A(<[^<>]*+>) (?! *\n)")  # only alone on its line does any tag start a block
_LEAD = regex.compile(r"(?:\[[ xX]\]|\[![\w-]+\][+-]?|:) +|")  # a checkbox, an alert or a definition
_MARKUP = regex.compile(r"[\\`*\[\]<$]|~(?=~)|(?<=~)~|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])|!$")
# A backslash goes after each of these: where a line would start a list, a heading, a quotation, a rule or a fence.
_STARTS_BLOCK = regex.compile(r"^(?:\d{1,9}(?=[.)](?: |$))|(?=>|[-+*#]++(?: |$)|[-=_* |:]++$|~~~|```[^`]*$))")
_ENDS_HEADING = regex.compile(r"(?<= )(?=#+$)")
_KEPT_SPACE, _KEPT_LINE_END = "\ufdd0", "\ufdd1"  # inside a code, where wrapping must not break
Edit = tuple[int, int, str]
Lines = list[tuple[int, str]]


def _keeping_source(rule: Callable[[Any, bool], bool]) -> Callable[[Any, bool], bool]:
    """The parser's tokens do not say how they were spelt."""

    def keep(state: Any, silent: bool) -> bool:
        start, count = state.pos, len(state.tokens)
        if (matched := rule(state, silent)) and len(state.tokens) > count:
            (token := state.tokens[-1]).meta["source"] = state.src[start : state.pos]
            if token.type in ("link_close", "image") and token.markup != "autolink":
                opening = start + (token.type == "image")
                closing = state.md.helpers.parseLinkLabel(state, opening)
                text, tail = state.src[opening + 1 : closing], state.src[closing : state.pos]
                token.meta["tail"] = f"][{text}]" if tail in ("]", "][]") else tail  # its text was its label too
        return matched

    return keep


@functools.cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"maxNesting": MAX_DEPTH + 1}).enable(["table", "strikethrough"])
    parser.use(footnote_plugin, inline=False, move_to_end=False, always_match_refs=True)
    parser.use(dollarmath_plugin, allow_space=False, allow_digits=False)
    rules = dict(zip(parser.inline.ruler.get_active_rules(), parser.inline.ruler.getRules(""), strict=True))
    for name in ("autolink", "backticks", "footnote_ref", "image", "link", "math_inline"):
        parser.inline.ruler.at(name, _keeping_source(rules[name]))
    return parser


def translate_markdown(text: str, document: Document) -> str:
    return _Markdown(text, document).translated()


def _paragraphs(lines: Lines) -> Iterator[Lines]:
    """The parts of what CommonMark takes for one paragraph."""
    part: Lines = []
    for number, line in lines:
        is_kept = _KEPT_LINE.match(line)
        if part and (is_kept or _DEFINITION.match(line) or _TITLE.match(part[-1][1])):
            yield part
            part = []
        if not is_kept:
            part.append((number, line))
    if part:
        yield part


class _Markdown:
    def __init__(self, text: str, document: Document) -> None:
        self.text, self.document, self.elements, self.references = text, document, Elements(document), dict[str, Any]()
        self.closed = set(regex.findall(r"</([\w-]+)", text.lower()))
        self.starts = list(itertools.accumulate((len(line) + 1 for line in text.split("\n")), initial=0))

    def translated(self) -> str:
        parts, position = [], 0
        for start, end, new in self._edits():
            parts += [self.text[position:start], new]
            position = end
        return "".join(parts) + self.text[position:]

    def _edits(self) -> Iterator[Edit]:
        body, blocks = _NOT_MARKDOWN.sub(lambda found: "\n" * found[0].count("\n"), self.text), list[Token]()
        _parser().block.parse(body, _parser(), self.references, blocks)
        done, in_admonition = 0, False
        for before, block in itertools.pairwise([Token("", "", 0), *blocks]):
            if not block.map:
                continue
            first, content = block.map[0], block.content
            lines = list(enumerate(content.split("\n"), first))
            if block.level >= MAX_DEPTH:
                raise self.document.fault(first + 1, TOO_DEEP)
            if block.type == "html_block":
                new = translate_html(content.strip(), self.document, first + 1, self.elements)
                is_lone = regex.match(r"\s*<[^<>]*+> *\n", content)
                yield from self._block(lines, content, _LONE_TAG.sub(r"\1\n", new) if is_lone else new)
            elif block.type == "code_block" and in_admonition:  # MkDocs indents their text
                inner = _Markdown("\n" * first + content, self.document)
                inner.references = self.references
                yield from self._block(lines, content, inner.translated().strip())
            elif before.type in ("th_open", "td_open"):
                spelt = content.replace("|", "\\|")
                start = self.text.find(spelt, max(done, self.starts[first]))
                done = start + len(spelt)
                if cell := self._inline(content, first + 1, 0, None):
                    yield start, done, cell.replace("|", "\\|")
            elif block.type == "inline":
                in_admonition = bool(_ADMONITION.match(content))
                escaped = _ENDS_HEADING if before.markup.startswith("#") else _STARTS_BLOCK
                for part in _paragraphs([(number, line.lstrip(" \t")) for number, line in lines]):
                    yield from self._paragraph(part, escaped)

    def _paragraph(self, lines: Lines, escaped: regex.Pattern) -> Iterator[Edit]:
        source = "\n".join(line for _, line in lines).rstrip()
        lead, width = _LEAD.match(source)[0], max(len(line) for _, line in lines) if len(lines) > 1 else 0
        if new := self._inline(source[len(lead) :], lines[0][0] + 1, width, escaped):
            yield self._edit(lines, lead + new)

    def _block(self, lines: Lines, content: str, new: str) -> Iterator[Edit]:
        """`new` has its own indentation, as the `content` has."""
        if new != content.strip():
            yield self._edit([(number, line) for number, line in lines if line.strip()], new)

    def _edit(self, lines: Lines, new: str) -> Edit:
        """Puts `new` in place of `lines`. What leads the second of those, such as "> ", leads each further new line."""

        def span(number: int, line: str) -> tuple[int, int]:
            start = self.text.rfind(line.strip(), self.starts[number], self.starts[number + 1])
            return start, start + len(line.strip())

        number, second = lines[min(1, len(lines) - 1)]
        indent = second[: len(second) - len(second.lstrip())]
        prefix = self.text[self.starts[number] : span(number, second)[0]].removesuffix(indent)
        first, *rest = new.split("\n")
        new = "\n".join([first, *(prefix + line if line else prefix.rstrip() for line in rest)])
        return span(*lines[0])[0], span(*lines[-1])[1], new

    def _parse(self, source: str) -> list[Token]:
        return _parser().inline.parse(source, _parser(), self.references, [])

    def _pieces(self, tokens: Sequence[Token], line: int) -> Iterator[Piece]:
        for before, token in itertools.pairwise([Token("", "", 0), *tokens]):
            kind, source = token.type, token.meta.get("source", "")
            if "autolink" in (token.markup, before.markup if before.nesting > 0 else ""):
                yield from [Code(Kind.NAME, source)] if source else ()
            elif kind in ("text", "text_special", "softbreak"):
                text = "\n" if kind == "softbreak" else token.content
                yield text if self.elements.translates else Code(Kind.NAME, token.markup or text)
            elif kind == "hardbreak":
                yield Code(Kind.BREAK, "  \n")
            elif kind == "html_inline":
                for tag in tokens_of(token.content, self.document, line):
                    yield Code(Kind.NAME, tag.source) if is_placeholder(tag, self.closed) else self.elements.piece(tag)
            elif kind == "image":
                alt = self._translation(token.children or [], source, line)
                yield Code(Kind.TAG, source if alt is None else f"![{self._spelt(alt)}{token.meta['tail']}")
            elif token.nesting:
                yield Code(
                    Kind.OPEN if token.nesting > 0 else Kind.CLOSE,
                    token.meta.get("tail", token.markup or "["),
                    token.tag,
                )
            else:
                yield Code(Kind.TAG if kind == "footnote_ref" else Kind.NAME, source)

    def _translation(self, tokens: Sequence[Token], source: str, line: int) -> Inline | None:
        """None if nothing changes, not even inside a tag or an image."""
        inline = [unwrapped(one) if isinstance(one, str) else one for one in joined(self._pieces(tokens, line))]
        translation = self.document.translate(inline, line)
        tags = (own.content for own in inline if isinstance(own, Code) and own.content.startswith(("<", "![")))
        return None if translation == inline and all(tag in source for tag in tags) else translation

    def _inline(self, source: str, line: int, width: int, escaped: regex.Pattern | None) -> str | None:
        """A width of 0 keeps it on one line. In each line, a backslash follows what `escaped` finds."""
        if (translation := self._translation(self._parse(source), source, line)) is None:
            return None
        lines = self._spelt(translation, hides_spaces=True).replace(" <", f"{_KEPT_SPACE}<").split("\n")
        lines = [part for own in lines for part in _wrapped(own, width)]
        text = "\n".join(escaped.sub(r"\g<0>\\", own) if escaped else own for own in lines)
        return text.replace(_KEPT_SPACE, " ").replace(_KEPT_LINE_END, "\n")

    def _spelt(self, inline: Inline, hides_spaces: bool = False) -> str:
        """Escapes would spoil addresses and templates, so they are used only if the text would turn into markup."""
        plain = source_of(inline)
        tokens = self._parse(plain)
        is_safe = text_of(self._texts(tokens)) == text_of(inline)

        def spelt(piece: Piece) -> str:
            if isinstance(piece, str):
                return piece if is_safe else _MARKUP.sub(r"\\\g<0>", piece)
            content = piece.content.replace(" ", _KEPT_SPACE) if hides_spaces else piece.content
            return content.replace("\n", _KEPT_LINE_END) if hides_spaces and piece.kind is not Kind.BREAK else content

        return "".join(map(spelt, inline))

    def _texts(self, tokens: Sequence[Token]) -> Iterator[str]:
        for before, token in itertools.pairwise([Token("", "", 0), *tokens]):
            if token.type in ("text", "text_special") and not (before.markup == "autolink" and before.nesting > 0):
                yield token.content


def _wrapped(line: str, width: int) -> list[str]:
    return wrapped(line, width) if width else [line]
