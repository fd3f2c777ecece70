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
from .html import Elements, tokens_of, translate_html
from .inline import Code, Inline, Piece, joined, text_of
from .wrapping import unwrapped, wrapped

_FRONT_MATTER = regex.compile(r"(?s)\A(---|\+\+\+) *\n(?!\n).*?\n(?:\1|\.\.\.) *(?=\n|\Z)")
# Alerts, and the directives of site generators.
_KEPT_LINE = regex.compile(r"\[![\w-]+\][+-]?\s*$|\[TOC\]\s*$|:::|!!! |\{%.*%\}\s*$|\{\{[<%].*\}\}\s*$")
_LONE_TAG = regex.compile(r"\A(<[^<>]*+>) (?! *\n)")  # only alone on its line does any tag start a block
_CHECKBOX = regex.compile(r"\[[ xX]\] +|")
_MARKUP = regex.compile(r"[\\`*\[\]<$]|~(?=~)|(?<=~)~|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])|!$")
_STARTS_BLOCK = regex.compile(
    r"^(?:\d{1,9}(?=[.)](?: |$))|(?=>|[-+*#]++(?: |$)|[-=_* |:]++$|~~~|```[^`]*$))|(?<= )(?=#+$)"
)
_KEPT_SPACE, _KEPT_LINE_END = "\ufdd0", "\ufdd1"  # inside a code, where wrapping must not break
Edit = tuple[int, int, str]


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


class _Markdown:
    def __init__(self, text: str, document: Document) -> None:
        self.text, self.document, self.elements, self.references = text, document, Elements(document), dict[str, Any]()
        self.starts = list(itertools.accumulate((len(line) + 1 for line in text.split("\n")), initial=0))

    def translated(self) -> str:
        parts, position = [], 0
        for start, end, new in self._edits():
            parts += [self.text[position:start], new]
            position = end
        return "".join(parts) + self.text[position:]

    def _edits(self) -> Iterator[Edit]:
        body, blocks, done = _FRONT_MATTER.sub(lambda found: "\n" * found[0].count("\n"), self.text), list[Token](), 0
        _parser().block.parse(body, _parser(), self.references, blocks)
        for before, block in itertools.pairwise([Token("", "", 0), *blocks]):
            if block.map and block.level >= MAX_DEPTH:
                raise self.document.fault(block.map[0] + 1, TOO_DEEP)
            if not block.map or block.type not in ("inline", "html_block"):
                continue
            lines = [(n, line.lstrip(" \t")) for n, line in enumerate(block.content.split("\n"), block.map[0])]
            if before.type in ("th_open", "td_open"):
                spelt = block.content.replace("|", "\\|")
                start = self.text.find(spelt, max(done, self.starts[block.map[0]]))
                done = start + len(spelt)
                if new := self._inline(block.content, block.map[0] + 1, 0):
                    yield start, done, new.replace("|", "\\|")
            elif block.type == "html_block":
                source = block.content.strip()
                if (new := translate_html(source, self.document, block.map[0] + 1, self.elements)) != source:
                    new = _LONE_TAG.sub(r"\1\n", new) if regex.match(r"<[^<>]*+> *\n", source) else new
                    yield self._edit([line for line in lines if line[1].strip()], new, block.content.split("\n"))
            else:
                for is_kept, group in itertools.groupby(lines, lambda line: bool(_KEPT_LINE.match(line[1]))):
                    yield from () if is_kept else self._paragraph(list(group))

    def _paragraph(self, lines: list[tuple[int, str]]) -> Iterator[Edit]:
        source = "\n".join(line for _, line in lines).rstrip()
        box, width = _CHECKBOX.match(source)[0], max(len(line) for _, line in lines) if lines[1:] else 0
        if new := self._inline(source[len(box) :], lines[0][0] + 1, width):
            yield self._edit(lines, box + new)

    def _edit(self, lines: list[tuple[int, str]], new: str, indented: Sequence[str] = ()) -> Edit:
        """Puts `new` in place of `lines`. Its further lines get the second's marks of quoting and indentation."""

        def start_of(number: int, line: str) -> int:
            return self.text.rfind(line.strip(), self.starts[number], self.starts[number + 1])

        number, second = lines[:2][-1]
        prefix = self.text[self.starts[number] : start_of(number, second)] if lines[1:] else ""
        if indented[1:]:  # `new` has its own indentation
            prefix = prefix.removesuffix(indented[1][: len(indented[1]) - len(indented[1].lstrip())])
        return start_of(*lines[0]), start_of(*lines[-1]) + len(lines[-1][1].strip()), new.replace("\n", "\n" + prefix)

    def _parse(self, source: str) -> list[Token]:
        return _parser().inline.parse(source, _parser(), self.references, [])

    def _pieces(self, tokens: Sequence[Token], line: int) -> Iterator[Piece]:
        for before, token in itertools.pairwise([Token("", "", 0), *tokens]):
            kind, source = token.type, token.meta.get("source")
            if "autolink" in (token.markup, before.markup if before.nesting > 0 else ""):
                yield from [Code(Kind.NAME, source)] if source else ()
            elif kind in ("text", "text_special", "softbreak"):
                text = "\n" if kind == "softbreak" else token.content
                yield text if self.elements.translates else Code(Kind.NAME, token.markup or text)
            elif kind == "hardbreak":
                yield Code(Kind.BREAK, "  \n")
            elif kind == "html_inline":
                yield from map(self.elements.piece, tokens_of(token.content, self.document, line))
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

    def _inline(self, source: str, line: int, width: int) -> str | None:
        """A width of 0 keeps it on one line."""
        if (translation := self._translation(self._parse(source), source, line)) is None:
            return None
        lines = self._spelt(translation, hides_spaces=True).replace(" <", f"{_KEPT_SPACE}<").split("\n")
        lines = [part for own in lines for part in _wrapped(own, width)]
        text = "\n".join(_STARTS_BLOCK.sub(r"\g<0>\\", own) for own in lines)
        return text.replace(_KEPT_SPACE, " ").replace(_KEPT_LINE_END, "\n")

    def _spelt(self, inline: Inline, hides_spaces: bool = False) -> str:
        """Escapes would spoil addresses and templates, so they are used only if the text would turn into markup."""
        plain = "".join(piece if isinstance(piece, str) else piece.content for piece in inline)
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
