"""Finds what is not language: placeholders, markup, code, addresses and emoji. It all passes through unchanged."""

import enum
import html
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import regex


class Kind(enum.Enum):
    # These three may take the place of a word in the sentence.
    NAME = enum.auto()
    NUMBER = enum.auto()
    PLACE = enum.auto()
    SYMBOL = enum.auto()  # stands between words
    AND = enum.auto()  # an ampersand between words
    SHORTCUT = enum.auto()  # a menu's ampersand, before the letter to press
    TAG = enum.auto()  # markup without a partner, which may stand inside a word
    OPEN = enum.auto()
    CLOSE = enum.auto()
    TERM = enum.auto()  # of a glossary
    BREAK = enum.auto()  # no sentence goes on across it


WORD_LIKE = (Kind.NAME, Kind.NUMBER, Kind.PLACE)


class Span(NamedTuple):
    """`label` is the same for an OPEN and the CLOSE that belongs to it. A TAG has one if it was either."""

    start: int
    end: int
    kind: Kind
    label: str = ""


def _either(*patterns: str) -> str:
    return "(?:" + "|".join(patterns) + ")"


def _enclosed(opening: str, closing: str, most: int, character: str = r"[\s\S]") -> str:
    """Stopping at the next `opening` keeps a text with many that are never closed from being read again and again."""
    return rf"{opening}(?:(?!{opening}){character}){{0,{most}}}?{closing}"


def _elements(names: str, most: int) -> str:
    return _either(*(_enclosed(rf"(?i:<{name})(?=[\s>])", rf"(?i:</{name}>)", most) for name in names.split()))


def _words(words: str) -> str:
    return "(?i:" + "|".join(words.split()) + ")"


MAX_FENCED_LINES = 1000
# Every repeat is bounded or possessive, so that a long line cannot make the search slow.
FENCE = r" {0,3}(?:`{3,}+(?![^\n]{0,200}`)|~{3,})"
_ATTRIBUTES = r"""(?:\s(?:"[^"]{0,4000}+"|'[^']{0,4000}+'|[^<>]){0,500}+)?/?>"""
_TAG_NAME = r"(?:[A-Za-z][\w:.-]{0,60}+|\d{1,3})"
_BLOCK_TAGS = _words(
    "address article aside blockquote body br button caption dd details div dl dt figcaption figure footer form h[1-6] "
    "head header hr html label legend li link main meta nav ol option p section select summary table tbody td tfoot th "
    "thead title tr ul"
)
_INLINE_TAGS = regex.compile(
    _words("a abbr b big cite del em font i img input ins mark q s small span strong su[bp] u")
)
_ENDINGS = _words(
    "com org net edu gov int info biz io ai app dev eu fr de uk us ca ch be nl jp cn ru br "
    "txt md pdf docx? xlsx? pptx? csv tsv json xml ya?ml toml ini cfg log html? css js ts py sh exe zip gz "
    "png jpe?g gif svg mp[34]"
)
_URL_TAIL = r"""(?:[^\s<>"«»“”()\[\]`。、，]|\([^\s<>()]{0,200}+\)|\[[^\s<>\[\]]{0,200}+\])*(?<![.,;:!?'’*…])"""
_BRACES = r"\{(?:[^{}\n]{1,500}+|%s){0,20}+\}"
_BRACES = _BRACES % (_BRACES % (_BRACES % (_BRACES % "(?!)")))  # four levels deep
_PRINTF = r"%(?:\d{1,2}\$|\(\w{1,60}\)|<\w{1,60}>)?[-+#0]{0,3}(?:\d{1,3}|\*)?(?:\.(?:\d{1,3}|\*))?(?:hh?|ll?|[zjtL])?"
_MAIL = r"[\p{Latin}\d_.+%-]{1,64}+@[\p{Latin}\d-]{1,63}+(?:\.[\p{Latin}\d-]{1,63}+)++"
_NOT_IN_WORD = r"(?<![A-Za-z\d_\p{Latin}])"
_AMPERSAND = r"&(?:amp;|#38;|#x26;|(?!#?\w{2,30};))"
_BULLET = r"(?:[-*+•–—>]|#{1,6}|\d{1,3}\.|\(?(?:\d{1,3}|[A-Za-z]|[ivx]{2,4})\)|\[[ xX]\])"  # or a heading's mark
_SPAN = _either(
    "(?P<BREAK>"
    + _either(
        rf"(?m:^(?={FENCE}) *+(?P<fence>`++|~++)(?:[^\n]*+\n){{1,{MAX_FENCED_LINES + 1}}}? {{0,3}}(?P=fence).*+)",
        rf"(?m:^{FENCE}[^\n]*+)",
        rf"(?m:^[ \t]{{0,40}}+(?:{_BULLET}[ \t]++){{1,5}})",
        _elements("script style pre", 50_000),
        rf"</?{_BLOCK_TAGS}{_ATTRIBUTES}",
        r"<!(?i:doctype)[^<>]{0,500}+>",
        r"\[![A-Za-z]{1,20}+\](?!\()|(?m:^ {0,3}\[\^[^\s\[\]]{1,60}+\]:)",  # alerts, footnotes
        r"\[\d{1,3}:\d\d(?:[.:,]\d{1,3}){0,2}\]",  # the times of lyrics and transcripts
        r"\t++|(?<!\\)\||(?:\\[nrt])++(?![^\s\\]{0,60}+\\[^nrt])",
    )
    + ")",
    "(?P<TAG>"
    + _either(
        _enclosed("<!--", "-->", 5000),
        _enclosed(r"\{%", r"%\}", 500, "."),
        r"\[(?:\d{1,3}|\^[^\s\[\]]{1,60}+)\](?!\()",
        r"(?:\x1b|\\(?:0?33|x1[bB]|u001[bB]|e))(?:\[[0-?]{0,60}+[@-~]|\(B)",  # a terminal's codes
        r"\x1b\][^\x07\x1b]{0,2000}+(?:\x07|\x1b\\)|<\d{1,3}(?:[.:]\d{2,3}){1,3}>",
    )
    + ")",
    "(?P<PLACE>"
    + _either(
        r"<(?:https?://|mailto:)[^\s<>]++>",
        rf"{_NOT_IN_WORD}(?:[A-Za-z][A-Za-z\d+]{{1,15}}+://|(?i:www\.|mailto:|tel:|doi:|urn:)(?=\S)){_URL_TAIL}",
        rf"{_NOT_IN_WORD}(?:[A-Za-z]:\\|\\\\)(?=\w){_URL_TAIL}",
        rf"""(?<![^\s("'«“>])(?:~|\.{{1,2}})?/(?=[\w.]){_URL_TAIL}""",
        rf"{_NOT_IN_WORD}\d{{1,3}}(?:\.\d{{1,3}}){{3}}(?::\d{{1,5}})?(?!\.?\d)",
    )
    + ")",
    "(?P<NAME>"
    + _either(
        r"(?<!`)(?P<ticks>`{1,3}+)[^\n]{1,2000}?(?<!`)(?P=ticks)(?!`)",
        _elements("code kbd samp var tt", 5000),
        _enclosed("<%", "%>", 500, "."),
        _enclosed(r"<\?", r"\?>", 500, "."),
        r"\[\[[^\[\]\n]{1,200}+\]\]|\[[A-Z][A-Z\d_]{1,40}+\](?!\()|>>[\w-]{2,20}+<<",
        rf"<{_MAIL}>|{_NOT_IN_WORD}{_MAIL}",
        rf"[$#%]?{_BRACES}",
        r"\$t?\([\w.:-]{1,100}+\)|\$[A-Za-z_]\w*+\$?|\$\d(?![.,]?\d)",
        r"%[A-Z][A-Z\d_]{1,60}+%|%[a-z]{2}[a-z\d_]{0,60}+%",
        rf"(?!(?<=\d)%\p{{L}}{{2}}){_PRINTF}[diuoxXfFeEgGcsSprvq@]|%L?\d{{1,2}}|%%",
        rf"{_NOT_IN_WORD}\p{{Lu}}{{1,4}}{_AMPERSAND}\p{{Lu}}{{1,4}}\b",
        r"(?<!\S)(?::[a-z_]{2,40}+:?|--[a-z][\w-]*+)(?!\w)",
        rf"{_NOT_IN_WORD}[@#]\w*+(?<=\w)(?:[.-]\w++)*+",
        rf"{_NOT_IN_WORD}(?:[\p{{Latin}}\d_-]{{1,63}}+\.){{1,6}}{_ENDINGS}"
        rf"(?!\w|['’]\w|-\w)(?:[/?:](?=\w){_URL_TAIL})?",
        rf"{_NOT_IN_WORD}(?:[A-Za-z\d]++(?:_++[A-Za-z\d]++)++|__[A-Z\d_]{{1,60}}__)",
        rf"{_NOT_IN_WORD}(?:0x\p{{AHex}}++|\p{{AHex}}{{8}}(?:-\p{{AHex}}{{4}}){{3}}-\p{{AHex}}{{12}})",
        rf"{_NOT_IN_WORD}(?:v\d++(?:\.\d++)++|\+\d(?:[ .-]?(?:\d|\(\d{{1,4}}\))){{6,14}})",  # versions, phones
        r"\(\d{3}\) ?\d{3}[ .-]\d{4}(?!\d)",
    )
    + ")",
    "(?P<CLOSE>"
    + _either(
        rf"</(?P<label>{_TAG_NAME})\s{{0,9}}>|\[/(?P<label>[a-z]{{1,9}})\]",
        r"""(?P<label>\])\((?:\{\{?[^{}\n]{1,200}+\}|[^()\s]|\([^()\s]{0,200}+\)){0,2000}+(?: "[^"\n]{0,200}+")?\)""",
        r"(?P<label>\])\[[^\[\]\n]{1,200}+\]",
    )
    + ")",
    "(?P<OPEN>"
    + _either(
        rf"<(?P<label>{_TAG_NAME}){_ATTRIBUTES}",
        r"\[(?P<label>[biu]|url|color|quote)(?:=[^\[\]]{1,500}+)?\](?!\()",
        r"!?\[(?=[^\[\]\n]{0,500}+(?P<label>\])(?:\(|\[[^\[\]\n]{1,200}+\]))",
        r"""(?<![^\s(\[«"'’“>])(?P<label>\*{1,3}+|_{1,2}+|~~)(?![\s.,;:!?)]|$)""",
    )
    + ")",
    r"(?P<CLOSE>(?<=\S)(?P<label>\*{1,3}+|_{1,2}+|~~)(?!\w))",
    rf"(?P<AND>(?<=\S\s){_AMPERSAND}(?=\s\S))|(?P<SHORTCUT>(?<!&){_AMPERSAND}(?=\p{{L}}))",
    "(?P<SYMBOL>"
    + _either(
        r"(?=[\p{Extended_Pictographic}\p{Regional_Indicator}\p{Emoji_Modifier}]|[\d#*]\ufe0f?\u20e3)\X",
        r"&(?:\w{2,30}+|#\d{1,7}+|#[xX]\p{AHex}{1,6}+);",
        r"(?<!\S)(?:[:;]-?[()DP]|<3)(?!\S)",
    )
    + ")",
)
# Most sentences have none of these, and skip the long search, which also takes long to compile.
_HINT = regex.compile(
    r"[^\p{L}\p{M}\p{Zs}\d.,!?'’\"«»-]|[.]\w|--|0x|-\p{AHex}{4}-|^\s*[-\d]|\p{Extended_Pictographic}|\u20e3"
)
_COUNTS = regex.compile(r"%.*[diufFeEgG]$|(?i:count|num|total|amount|size|percent|\bn\b|\bnb)|:[\d.,]*[df]\}")
_KINDS = [kind for kind in Kind if f"(?P<{kind.name}>" in _SPAN]
_DEEPEST_PAIR = 50
_ELEMENT = regex.compile(
    rf"(?!<{_words('br hr img input link meta')}\b)<(?P<closes>/)?(?P<name>{_TAG_NAME})[^<>]*+(?<!/)>$"
)
_UNTRANSLATABLE = regex.compile(
    r"""(?i)\s(?:translate\s*=\s*["']?no\b|class\s*=\s*(?:["'][^"']*?\b)?notranslate(?![\w-]))"""
)
ENTITY = regex.compile(r"&#?\w{2,30};")
# Marks that pair up to set a direction are markup, and are not among these.
INVISIBLE = regex.compile(r"(?![\u202a-\u202e\u2066-\u2069])\p{Default_Ignorable_Code_Point}")
_SPACING = r"(?:[\p{Zs}\p{Cf}]|&#?\w{2,30};){0,9}"
_WORD_BEFORE = regex.compile(rf"(?<=(?:[\w,;:«%\p{{Sc}}]|\b\p{{Lu}}\p{{Ll}}?\.){_SPACING})")  # or a title such as "M."
_WORD_AFTER = regex.compile(rf"{_SPACING}[\w?!:;»%\p{{Sc}}]")


def spelt_out(entity: regex.Match) -> str:
    """An HTML entity that is part of a word (&eacute;) or parts two (&nbsp;) as its character; any other as it is."""
    character, text = html.unescape(entity[0]), entity.string
    if character.isspace() and _WORD_BEFORE.match(text, entity.start()) and _WORD_AFTER.match(text, entity.end()):
        return " "
    return character if character.isalnum() or character in "'’" or INVISIBLE.fullmatch(character) else entity[0]


def end_of(text: str, start: int) -> int:
    """Where the character at `start` ends, which may be written as an entity."""
    return entity.end() if (entity := ENTITY.match(text, start)) else start + 1


def find_spans(text: str) -> list[Span]:
    """In order, and never overlapping."""
    spans = []
    for match in regex.finditer(_SPAN, text) if _HINT.search(text) else ():
        kind, found = next(kind for kind in _KINDS if match[kind.name] is not None), match[0]
        label = (match["label"] or "").lower()
        if kind is Kind.SYMBOL and spelt_out(match) != found:
            continue
        if kind is Kind.OPEN and found.endswith("/>"):
            kind, label = Kind.TAG, ""
        elif kind is Kind.NAME and found[0] in "%{$#:" and _COUNTS.search(found):
            kind = Kind.NUMBER
        spans.append(Span(match.start(), match.end(), kind, label))
    spans = _without_untranslatables(text, spans)
    closed = {span.label for span in spans if span.kind is Kind.CLOSE}
    return [  # a lone <user> is a placeholder
        span._replace(kind=Kind.NAME)
        if span.kind is Kind.OPEN
        and text[span.start : span.end].lower() == f"<{span.label}>"
        and span.label not in closed
        and not _INLINE_TAGS.fullmatch(span.label)
        else span
        for span in spans
    ]


def _without_untranslatables(text: str, spans: list[Span]) -> list[Span]:
    """An element that says so is one span with all that it holds. If it is never closed, so is the rest."""
    kept, name, depth = list[Span](), "", 0
    for span in spans:
        tag = _ELEMENT.match(text, span.start, span.end)
        if depth:
            depth += (-1 if tag["closes"] else 1) if tag and tag["name"].lower() == name else 0
            kept[-1] = kept[-1]._replace(end=len(text) if depth else span.end)
        elif tag and not tag["closes"] and _UNTRANSLATABLE.search(tag[0]):
            kept.append(Span(span.start, len(text), Kind.BREAK if span.kind is Kind.BREAK else Kind.NAME))
            name, depth = tag["name"].lower(), 1
        else:
            kept.append(span)
    return kept


def partners(spans: Sequence[Span]) -> dict[int, int]:
    """For each OPEN that is closed, its index and that of its CLOSE. The pairs never cross."""
    pairs: dict[int, int] = {}
    waiting: list[int] = []
    for index, span in enumerate(spans):
        if span.kind is Kind.OPEN:
            waiting.append(index)
        elif span.kind is Kind.CLOSE:
            depths = range(len(waiting) - 1, max(-1, len(waiting) - _DEEPEST_PAIR), -1)
            depth = next((depth for depth in depths if spans[waiting[depth]].label == span.label), None)
            if depth is not None:
                pairs[waiting[depth]] = index
                del waiting[depth:]
    return pairs


def masked(text: str, spans: Iterable[Span], fill: Callable[[Span], str]) -> str:
    """`text` with each span replaced by `fill(span)`, whose last character is repeated to keep the length."""
    parts, position = [], 0
    for span in spans:
        filler, length = fill(span), span.end - span.start
        parts += [text[position : span.start], filler[:length].ljust(length, filler[-1])]
        position = span.end
    return "".join(parts) + text[position:]
