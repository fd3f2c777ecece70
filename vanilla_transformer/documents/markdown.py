"""CommonMark with tables, footnotes and formulas. A paragraph is replaced where it stands, so the rest is untouched."""

import functools
import html
import itertools
from collections.abc import Callable, Iterator, Sequence

import regex
from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.footnote import footnote_plugin

from ..text.inline import Kind, Piece, Span, dissolved, text_of
from .anchors import Anchors, linked_anchors
from .document import MAX_DEPTH, TOO_DEEP, Document, Inline, Markup, Skeleton, spelling_of
from .front_matter import FRONT_MATTER, read_front_matter
from .html import Elements, is_placeholder, read_html, tokens_of
from .wrapping import unwrapped, wrapped

_NOT_MARKDOWN = regex.compile(FRONT_MATTER + r"|(?ms:^\{% highlight (?:(?!^\{% highlight ).)*?\{% endhighlight %\})")
# Alerts, and the directives of site generators.
_OPENS_BLOCK = r'(?:!!!|\?\?\?\+?) |===[+!]? "'  # MkDocs indents what follows these
_KEPT_LINE = regex.compile(r"(?:\[![\w-]+\][+-]?|\[TOC\]|\{%.*%\}|\{\{[<%].*\}\}|\{:.*\})\s*$|:::|" + _OPENS_BLOCK)
_BLOCK_TITLE = regex.compile(r'(?|[!?=][^"]*+"(.+)"|:::++ ?[\w-]++(?|\[(.+)\]| ++([^{\s].*?)))\s*$')
_TITLE, _DEFINITION, _ADMONITION = map(regex.compile, (r"\[![\w-]+\]", r": ", _OPENS_BLOCK))
_LONE_TAG = regex.compile(r"\A(<[^<>]*+>) (?! *\n)")  # only alone on its line does any tag start a block
_LEAD = regex.compile(r"(?:\[[ xX]\]|\[![\w-]+\][+-]?|:) +|")  # a checkbox, an alert or a definition
_MARKUP = regex.compile(r"[\\`*\[\]<$]|~(?=~)|(?<=~)~|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])|!$")
# A backslash goes after each of these: where a line would start a list, a heading, a quotation, a rule or a fence.
_STARTS_BLOCK = regex.compile(r"^(?:\d{1,9}(?=[.)](?: |$))|(?=>|[-+*#]++(?: |$)|[-=_* |:]++$|~~~|```[^`]*$))")
_ENDS_HEADING = regex.compile(r"(?<= )(?=#+$)")
_KEPT_SPACE, _KEPT_LINE_END = "\ufdd0", "\ufdd1"  # inside a code, where wrapping must not break
Edit = tuple[int, int, str]
Change = Callable[[], Edit | None]  # once the slots are filled; None if nothing changes
Lines = list[tuple[int, str]]


def _keeping_source(rule: Callable[[StateInline, bool], bool]) -> Callable[[StateInline, bool], bool]:
    """The parser's tokens do not say how they were spelt."""

    def keep(state: StateInline, silent: bool) -> bool:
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


def read_markdown(text: str, document: Document) -> Skeleton:
    return _Markdown(text, document).read()


def _paragraphs(lines: Lines) -> Iterator[Lines]:
    """The parts of what CommonMark takes for one paragraph."""
    part: Lines = []
    for number, line in lines:
        is_kept = _KEPT_LINE.match(line)
        if part and (is_kept or _DEFINITION.match(line) or _TITLE.match(part[-1][1])):
            yield part
            part = []
        if is_kept:
            yield [(number, line)]
        else:
            part.append((number, line))
    if part:
        yield part


class _Markdown:
    def __init__(self, text: str, document: Document) -> None:
        self.text, self.document, self.elements = text, document, Elements(document)
        self.references, self.anchors = dict[str, object](), Anchors([*linked_anchors(text), *document.linked])
        self.closed = set(regex.findall(r"</([\w-]+)", text.lower()))
        self.starts = list(itertools.accumulate((len(line) + 1 for line in text.split("\n")), initial=0))

    def read(self) -> Skeleton:
        changes = list(self._changes())

        def write() -> str:
            parts, position = [], 0
            for start, end, new in filter(None, (change() for change in changes)):
                parts += [self.text[position:start], new]
                position = end
            return "".join(parts) + self.text[position:]

        return write

    def _changes(self) -> Iterator[Change]:
        body, blocks = _NOT_MARKDOWN.sub(lambda found: "\n" * found[0].count("\n"), self.text), list[Token]()
        _parser().block.parse(body, _parser(), self.references, blocks)
        done, in_admonition = 0, False
        if settings := regex.match(FRONT_MATTER, self.text):
            skeleton = read_front_matter(settings[0], self.document)
            yield lambda: (0, settings.end(), skeleton())
        for before, block in itertools.pairwise([Token("", "", 0), *blocks]):
            if not block.map:
                continue
            first, content = block.map[0], block.content
            lines = list(enumerate(content.split("\n"), first))
            if block.level >= MAX_DEPTH:
                raise self.document.fault(first + 1, TOO_DEEP)
            if block.type == "html_block":
                yield self._block(lines, content, read_html(content.strip(), self.document, first + 1, self.elements))
            elif block.type == "code_block" and in_admonition:  # MkDocs indents their text
                inner = _Markdown("\n" * first + content, self.document)
                inner.references = self.references
                yield self._block(lines, content, inner.read())
            elif before.type in ("th_open", "td_open"):
                spelt = content.replace("|", "\\|")
                start = self.text.find(spelt, max(done, self.starts[first]))
                done = start + len(spelt)
                yield self._cell(content, first + 1, start, done)
            elif block.type == "inline":
                in_admonition = bool(_ADMONITION.match(content))
                escaped = _ENDS_HEADING if before.markup.startswith("#") else _STARTS_BLOCK
                for part in _paragraphs([(number, line.lstrip(" \t")) for number, line in lines]):
                    if _KEPT_LINE.match(part[0][1]):
                        yield self._title(part)
                    else:
                        anchors = self.anchors.of(content) if before.type == "heading_open" else []
                        yield self._paragraph(part, escaped, anchors)

    def _title(self, lines: Lines) -> Change:
        """Of a line such as `::: tip Its title`. It may have none."""
        ((number, line),) = lines
        found = _BLOCK_TITLE.match(line)
        if not found:
            return lambda: None
        translation = self._translation(self._parse(found[1]), found[1], number + 1)

        def change() -> Edit | None:
            new = translation()
            return self._edit(lines, line[: found.start(1)] + self._spelt(new) + line[found.end(1) :]) if new else None

        return change

    def _cell(self, content: str, line: int, start: int, end: int) -> Change:
        translation = self._translation(self._parse(content), content, line)

        def change() -> Edit | None:
            new = translation()
            return (start, end, self._laid_out(new, 0, None).replace("|", "\\|")) if new else None

        return change

    def _paragraph(self, lines: Lines, escaped: regex.Pattern, anchors: list[str]) -> Change:
        source = "\n".join(line for _, line in lines).rstrip()
        lead, width = _LEAD.match(source)[0], max(len(line) for _, line in lines) if len(lines) > 1 else 0
        translation = self._translation(self._parse(source[len(lead) :]), source, lines[0][0] + 1)
        lead = "".join(f'<a id="{html.escape(anchor)}"></a>' for anchor in anchors) + lead
        self.document.anchors += anchors

        def change() -> Edit | None:
            new = translation()
            return self._edit(lines, lead + self._laid_out(new, width, escaped)) if new else None

        return change

    def _block(self, lines: Lines, content: str, skeleton: Skeleton) -> Change:
        """What the skeleton writes has its own indentation, as the `content` has."""

        def change() -> Edit | None:
            new = skeleton().strip()
            if regex.match(r"\s*<[^<>]*+> *\n", content):
                new = _LONE_TAG.sub(r"\1\n", new)
            return None if new == content.strip() else self._edit([one for one in lines if one[1].strip()], new)

        return change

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
                yield from [Markup(Kind.OPAQUE, source)] if source else ()
            elif kind in ("text", "text_special", "softbreak"):
                text = "\n" if kind == "softbreak" else token.content
                yield text if self.elements.translates else Markup(Kind.OPAQUE, token.markup or text)
            elif kind == "hardbreak":
                yield Markup(Kind.BOUNDARY, "  \n")
            elif kind == "html_inline":
                for tag in tokens_of(token.content, self.document, line):
                    yield (
                        Markup(Kind.OPAQUE, tag.source)
                        if is_placeholder(tag, self.closed)
                        else self.elements.piece(tag)
                    )
            elif kind == "image":
                yield Markup(Kind.STANDALONE, self._image(token, line))
            elif token.nesting:
                spelling = token.meta.get("tail", token.markup or "[")
                yield Markup(Kind.OPEN if token.nesting > 0 else Kind.CLOSE, spelling, label=token.tag)
            else:
                yield Markup(Kind.STANDALONE if kind == "footnote_ref" else Kind.OPAQUE, source)

    def _image(self, token: Token, line: int) -> Skeleton:
        translation = self._translation(token.children or [], token.meta["source"], line)

        def write() -> str:
            alt = translation()
            return token.meta["source"] if alt is None else f"![{self._spelt(alt)}{token.meta['tail']}"

        return functools.cache(write)  # or images inside images would be written again and again

    def _translation(self, tokens: Sequence[Token], source: str, line: int) -> Callable[[], Inline | None]:
        """It gives None if nothing changes, not even inside a tag or an image."""
        pieces = dissolved(self._pieces(tokens, line))
        slot = self.document.add((unwrapped(one) if isinstance(one, str) else one for one in pieces), line)

        def translation() -> Inline | None:
            spellings = (spelling_of(piece) for piece in pieces if isinstance(piece, Span))
            is_kept = all(spelling in source for spelling in spellings if spelling.startswith(("<", "![")))
            return None if is_kept and not slot.is_changed else slot.translation

        return translation

    def _laid_out(self, translation: Inline, width: int, escaped: regex.Pattern | None) -> str:
        """A width of 0 keeps it on one line. In each line, a backslash follows what `escaped` finds."""
        lines = self._spelt(translation, hides_spaces=True).replace(" <", f"{_KEPT_SPACE}<").split("\n")
        lines = [part for own in lines for part in _wrapped(own, width)]
        text = "\n".join(escaped.sub(r"\g<0>\\", own) if escaped else own for own in lines)
        text = regex.sub(r"^\t", "&#9;", text)  # or it would start a block of code
        return text.replace(_KEPT_SPACE, " ").replace(_KEPT_LINE_END, "\n")

    def _spelt(self, inline: Inline, hides_spaces: bool = False) -> str:
        """Escapes would spoil addresses and templates, so they are used only if the text would turn into markup."""
        tokens = self._parse("".join(map(spelling_of, inline)))
        is_safe = text_of(self._texts(tokens)) == text_of(inline)

        def spelt(piece: Piece) -> str:
            if isinstance(piece, str):
                return piece if is_safe else _MARKUP.sub(r"\\\g<0>", piece)
            content = spelling_of(piece).replace(" ", _KEPT_SPACE) if hides_spaces else spelling_of(piece)
            return (
                content.replace("\n", _KEPT_LINE_END) if hides_spaces and piece.kind is not Kind.BOUNDARY else content
            )

        return "".join(map(spelt, inline))

    def _texts(self, tokens: Sequence[Token]) -> Iterator[str]:
        for before, token in itertools.pairwise([Token("", "", 0), *tokens]):
            if token.type in ("text", "text_special") and not (before.markup == "autolink" and before.nesting > 0):
                yield token.content


def _wrapped(line: str, width: int) -> list[str]:
    return wrapped(line, width) if width else [line]
