"""What is not language in a plain string: a table of rules, each with an example. The first that matches wins.

Every repeat is bounded or possessive, so that a long line cannot make the search slow.
"""

from typing import NamedTuple

from .inline import Kind

MAX_FENCED_LINES = 1000
FENCE = r" {0,3}(?:`{3,}+(?![^\n]{0,200}`)|~{3,})"
TAG_NAME = r"(?:[A-Za-z][\w:.-]{0,60}+|\d{1,3})"
A_NUMBER, A_PLACE, AND = "25", "Boston", "&"  # samples


class Rule(NamedTuple):
    """A group named `label` tells which OPEN and CLOSE belong together."""

    name: str
    kind: Kind
    example: str
    pattern: str
    sample: str = ""


def _any_of(words: str) -> str:
    return f"(?i:{'|'.join(words.split())})"


def _enclosed(opening: str, closing: str, most: int, character: str = r"[\s\S]") -> str:
    """Stopping at the next `opening` keeps a text with many that are never closed from being read again and again."""
    return rf"{opening}(?:(?!{opening}){character}){{0,{most}}}?{closing}"


def _elements(names: str, most: int) -> str:
    return "|".join(_enclosed(rf"(?i:<{name})(?=[\s>])", rf"(?i:</{name}>)", most) for name in names.split())


_START, _END = r"(?<![\d_\p{Latin}])", r"(?![\d_\p{Latin}])"  # of a word in Latin letters
_ATTRIBUTES = r"""(?:\s(?:"[^"]{0,4000}+"|'[^']{0,4000}+'|[^<>]){0,500}+)?/?>"""
_BLOCK_TAGS = _any_of(
    "address article aside blockquote body button caption dd details div dl dt figcaption figure footer form h[1-6] "
    "head header hr html label legend li link main meta nav ol option p section select summary table tbody td tfoot th "
    "thead title tr ul"
)
_DOMAINS = "com|org|net|edu|gov|int|info|biz|io|ai|app|dev|eu|fr|de|uk|us|ca|ch|be|nl|jp|cn|ru|br|es|it|pt|pl|co|tv"
_ENDINGS = _any_of(
    "txt md pdf docx? xlsx? pptx? csv tsv json xml ya?ml toml ini cfg log html? css js ts py sh exe zip gz "
    "png jpe?g gif svg mp[34] java cpp go rs rb php sql [jt]sx"
)
_URL_TAIL = r"""(?:[^\s<>"«»“”()\[\]`。、，]|\([^\s<>()]{0,200}+\)|\[[^\s<>\[\]]{0,200}+\])*(?<![.,;:!?'’*…])"""
_MAIL = r"[\p{Latin}\d_.+%-]{1,64}+@[\p{Latin}\d-]{1,63}+(?:\.[\p{Latin}\d-]{1,63}+)++"
_BRACES = r"\{(?:[^{}\n]{1,500}+|%s){0,20}+\}"
_BRACES = _BRACES % (_BRACES % (_BRACES % (_BRACES % "(?!)")))  # four levels deep
_PRINTF = r"%(?:\d{1,2}\$|\(\w{1,60}\)|<\w{1,60}>)?[-+#0]{0,3}(?:\d{1,3}|\*)?(?:\.(?:\d{1,3}|\*))?(?:hh?|ll?|[zjtL])?"
_AMPERSAND = r"&(?:amp;|#38;|#x26;|(?!#?\w{2,30};))"
BULLET = r"(?:[-*+•–—>]|#{1,6}|\d{1,3}\.|\(?(?:\d{1,3}|[A-Za-z]|[ivx]{2,4})\)|\[[ xX]\])"
_EMPHASIS = r"(?P<label>\*{1,3}+|_{1,2}+|~~)"
_LINK_TARGET = r"""\((?:\{\{?[^{}\n]{1,200}+\}|[^()\s]|\([^()\s]{0,200}+\)){0,2000}+(?: "[^"\n]{0,200}+")?\)"""
_LINK_LABEL = r"\[[^\[\]\n]{1,200}+\]"
_BLOCK_WORDS = "if unless else elif elsif elseif case when for each foreach while end endif endforeach endwhile"
_OPERAND = r"(?:[\p{Latin}\p{Greek}\d_²³]|(?<=\d)[.,](?=\d)|\([^\s()]{1,60}+\)){1,60}+"
_ENCODED = r"[A-Za-z\d+/_-]"
_FIELD = r"(?P<field>[AaDdHhJjMmsTYy])(?P=field){0,3}+"  # of a date's pattern
_TERM = r"(?:\d++(?:[.,]\d++)?[a-z]?|[A-Za-z](?:\([a-z\d]\))?)[²³]?(?![\w'’])"  # of a formula with spaces

# fmt: off
RULES = (
    # No sentence goes on across these.
    Rule("fenced code", Kind.BOUNDARY, "```\nle code\n```",
         rf"(?m:^(?={FENCE}) *+(?P<fence>`++|~++)(?:[^\n]*+\n){{1,{MAX_FENCED_LINES + 1}}}? {{0,3}}(?P=fence).*+)"),
    Rule("fence", Kind.BOUNDARY, "```py", rf"(?m:^{FENCE}[^\n]*+)"),
    Rule("bullet", Kind.BOUNDARY, "(iv) ", rf"(?m:^[ \t]{{0,40}}+(?:{BULLET}[ \t]++){{1,5}})"),
    Rule("paragraph's number", Kind.BOUNDARY, "(12)", r"(?m:^(?:\(\d{1,3}\)|(?:\d{1,3}\.){2,6}))(?=[\p{Lu}< ]|$)"),
    Rule("flags of a help line", Kind.BOUNDARY, "-o, --output=FILE  ",
         r"(?m:^)[ \t]{0,40}+(?:--?\w[\w-]{0,60}+(?:\[?[= ]<?[A-Z_]{1,30}+>?\]?)?,? ?){1,4}[ \t]++(?<=\s\s|\t)"),
    Rule("block of code", Kind.BOUNDARY, "<pre>le code</pre>", _elements("script style pre", 50_000)),
    Rule("block tag", Kind.BOUNDARY, "<p class=a>", rf"</?{_BLOCK_TAGS}{_ATTRIBUTES}|<!(?i:doctype)[^<>]{{0,500}}+>"),
    Rule("alert or note", Kind.BOUNDARY, "[!NOTE]", r"\[![A-Za-z]{1,20}+\](?!\()|(?m:^ {0,3}\[\^[^\s\[\]]{1,60}+\]:)"),
    Rule("time of a lyric", Kind.BOUNDARY, "[00:12.50]", r"\[\d{1,3}:\d\d(?:[.:,]\d{1,3}){0,2}\]"),
    Rule("cell's edge", Kind.BOUNDARY, "|", r"\t++|(?<!\\)\|"),
    Rule("escaped line end", Kind.BOUNDARY, r"\n", r"(?:\\[nrt])++(?![^\s\\]{0,60}+\\[^nrt])"),
    Rule("template's statement", Kind.BOUNDARY, "{% else %}",
         _enclosed(r"\{%", r"%\}", 500, ".") + "|" + _enclosed("<%(?!=)", "%>", 500, ".")),
    Rule("template's block", Kind.BOUNDARY, "{{#if a}}",
         rf"\{{\{{[-~ ]{{0,2}}(?:[#/^]|{_any_of(_BLOCK_WORDS)}[ }}])[^{{}}\n]{{0,500}}+\}}\}}?"),
    Rule("template's branch", Kind.BOUNDARY, "<?php else: ?>",
         rf"<\?(?:php)?\s++(?:{_any_of(_BLOCK_WORDS)}\b|\}})[^\n]{{0,500}}?\?>"
         r"|\{(?:/(?:if|foreach)|else|(?:if|elseif|foreach) [^{}\n]{1,500}+)\}"),
    Rule("line break", Kind.LINE_BREAK, "<br/>", rf"<(?i:br){_ATTRIBUTES}"),

    Rule("comment", Kind.STANDALONE, "<!-- une note -->", _enclosed("<!--", "-->", 5000) + "|<wbr ?/?>"),
    Rule("footnote's mark", Kind.STANDALONE, "[12]", r"\[(?:\d{1,3}|\^[^\s\[\]]{1,60}+)\](?!\()"),
    Rule("terminal's code", Kind.STANDALONE, "\x1b[32m",
         r"(?:\x1b|\\(?:0?33|x1[bB]|u001[bB]|e))(?:\[[0-?]{0,60}+[@-~]|\(B)|\x1b\][^\x07\x1b]{0,2000}+(?:\x07|\x1b\\)"),
    Rule("time of a word", Kind.STANDALONE, "<00:12.50>", r"<\d{1,3}(?:[.:]\d{2,3}){1,3}>"),

    # Addresses.
    Rule("address in brackets", Kind.OPAQUE, "<https://a.b/c>", r"<(?:https?://|mailto:)[^\s<>]++>", A_PLACE),
    Rule("web address", Kind.OPAQUE, "https://a.b/c?d=1",
         rf"{_START}(?:[A-Za-z][A-Za-z\d+]{{1,15}}+://|(?i:www\.|(?:mailto|tel|doi|urn|data):)(?=\S)){_URL_TAIL}",
         A_PLACE),
    Rule("Windows path", Kind.OPAQUE, r"C:\Users\a.txt", rf"{_START}(?:[A-Za-z]:\\|\\\\)(?=\w){_URL_TAIL}", A_PLACE),
    Rule("Unix path", Kind.OPAQUE, "~/le/chat",
         rf"""(?<![^\s("'«“>\ufffc])(?<!\d \w{{0,9}} ?)(?:~|\.\.?|src|lib|bin|docs)?/(?=[\w.]){_URL_TAIL}""", A_PLACE),
    Rule("IP address", Kind.OPAQUE, "10.0.0.1:80", rf"{_START}\d{{1,3}}(?:\.\d{{1,3}}){{3}}(?::\d{{1,5}})?(?!\.?\d)",
         A_PLACE),
    Rule("IPv6 address", Kind.OPAQUE, "2001:db8::1",
         rf"{_START}(?=[\p{{AHex}}:]*?(?:::|[a-f]))(?=\S{{0,9}}\d)\p{{AHex}}{{1,4}}+(?:::?\p{{AHex}}{{1,4}}+){{2,7}}{_END}",
         A_PLACE),
    Rule("mail address", Kind.OPAQUE, "ana@example.org", rf"<{_MAIL}>|{_START}{_MAIL}"),
    Rule("file or host", Kind.OPAQUE, "rapport.pdf",
         rf"{_START}(?:[\p{{Latin}}\d_-]{{1,63}}+\.){{1,6}}(?:{_DOMAINS}|{_ENDINGS})(?!['’-]?\w)"
         rf"(?:[/?:](?=\w){_URL_TAIL})?"),
    Rule("phone number", Kind.OPAQUE, "01 99 00 44 27",
         rf"{_START}(?:\+\d(?:[ .-]?(?:\d|\(\d{{1,4}}\))){{6,14}}|0\d(?:[ .]\d\d){{4,}}+"
         r"|\(\d{3}\) ?\d{3}[ .-]\d{4})(?!\d)", A_NUMBER),
    Rule("digits in groups", Kind.OPAQUE, "4970 1012 3456",
         rf"{_START}(?:[A-Z]{{2}}\d\d(?: [A-Z\d]{{4}}){{2,7}}+(?: \d{{1,3}})?"
         rf"|(?<!\d )(?![1-9]\d?\d?(?: \d{{3}})++(?!\d| \d))\d{{2,4}}+(?: \d{{2,4}}+){{2,9}}+){_END}", A_NUMBER),

    # Code and placeholders.
    Rule("code in backticks", Kind.OPAQUE, "`le code`",
         r"(?<![`\p{Latin}])(?P<ticks>`{1,3}+)[^\n]{1,2000}?(?<!`)(?P=ticks)(?!`)"),
    Rule("code in tags", Kind.OPAQUE, "<kbd>le code</kbd>",
         _elements("code kbd samp var tt", 5000) + "|" + _enclosed(r"\[code\]", r"\[/code\]", 5000)),
    Rule("LaTeX", Kind.OPAQUE, "$x^2 + y$",
         r"(?<![\w$])\$(?=[a-z\\])(?=[^$\n]{0,200}?[\^\\=+])[^$\n]{1,200}+(?<!\s)\$(?!\w)"),
    Rule("template's value", Kind.OPAQUE, "<%= a %>",
         _enclosed("<%", "%>", 500, ".") + "|" + _enclosed(r"<\?", r"\?>", 500, ".")),
    Rule("name in brackets", Kind.OPAQUE, "[NAME]",
         r"\[\[[^\[\]\n]{1,200}+\]\]|\[(?:[A-Z][A-Z\d_]{1,40}+|sic)\](?!\()|>>[\w-]{2,20}+<<"),
    Rule("braces", Kind.OPAQUE, "{{ user }}", rf"[$#%]?{_BRACES}"),
    Rule("variable", Kind.OPAQUE, "$HOME", r"\$t?\([^()\n]{1,200}+\)|\$[A-Za-z_]\w*+\$?|\$\d(?![.,]?\d)"),
    Rule("name in per cent signs", Kind.OPAQUE, "%PATH%", r"%[A-Z][A-Z\d_]{1,60}+%|%\p{Ll}{2}\w{0,60}+%"),
    Rule("strftime's pattern", Kind.OPAQUE, "%Y-%m-%d", r"%[A-Za-z](?:[-/:.]%[A-Za-z])++"),
    Rule("printf's field", Kind.OPAQUE, "%2$s",
         rf"(?!(?<=\d)%\p{{L}}{{2}}|(?<=\d )%d['’]){_PRINTF}[diuoxXfFeEgGcsSprvq@]|%L?[0-9](?![.,]?\d)|%%"),
    Rule("name after a sign", Kind.OPAQUE, "@ana",
         rf"(?<!\S):(?:[a-z][A-Za-z_]{{3,40}}+:?|[a-z]{{2,3}}:|id|m(?:ax|in)|url)(?!\w)|{_START}[@#]\w++(?:[.-]\w++)*+"),
    Rule("command's flag", Kind.OPAQUE, "--dry-run",
         r"(?<![^\s(\[])(?:--[a-z][\w-]*+(?:=[\w/-]++)?|-[A-Za-z])(?![\w'’-])"),

    # Strings that no language would spell so.
    Rule("regular expression", Kind.OPAQUE, r"^[a-z]+\d$",
         r"(?<!\S)(?=\S{0,200}?(?:\[\^?\w-\w|\\[dws][+*{]|\.[*+][?$)])|\^\S{1,200}\$)[!-~]++(?<![.,;:])"),
    Rule("formula", Kind.OPAQUE, "2+2=4",
         rf"{_START}(?=[^\s=^*]{{1,100}}+(?:[=^]|(?<=\d)\*\d)){_OPERAND}(?:(?:[-+*/^]|[<>!=]?=){_OPERAND})++{_END}"),
    Rule("formula with spaces", Kind.OPAQUE, "f(x) = 2x + 1",
         rf"(?<![\w'’.,])(?:{_TERM} ?[-+*/×^] ?){{0,20}}{_TERM} = {_TERM}(?: ?[-+*/×^=] ?{_TERM}){{0,20}}+"),
    Rule("call or exponent", Kind.OPAQUE, "rgb(255, 0, 0)",
         rf"{_START}(?:[a-z]{{1,30}}+\(\d[\d.%]*+(?:, ?[\d.%]++)++\)|\d++(?:[.,]\d++)?e[-+]\d++{_END})"),
    Rule("pattern of a date", Kind.OPAQUE, "dd/MM/yyyy",
         rf"{_START}(?=\S{{0,9}}(?i:yy|mm)){_FIELD}(?:[-/.:]{_FIELD})++{_END}"),
    Rule("checksum or key", Kind.OPAQUE, "9f86d081",
         rf"{_START}(?:\p{{AHex}}{{8}}(?:-\p{{AHex}}{{4}}){{3}}-\p{{AHex}}{{12}}|\p{{AHex}}{{16,}}+(?<=[A-Fa-f].{{0,60}})"
         rf"|0x\p{{AHex}}++|(?=\d*+[a-f]++\d++[a-f]|[a-f]*+\d++[a-f]++\d)[\da-f]{{7,}}+){_END}"),
    Rule("encoded data", Kind.OPAQUE, "aGVsbG8gd29ybGQhIQ==",
         rf"(?<!{_ENCODED})(?=(?:{_ENCODED}{{0,20}}?(?:[a-z][A-Z]|\d[A-Za-z])){{3}})(?=[^\s]{{0,40}}?[A-Za-z\d]{{12}})"
         rf"{_ENCODED}{{16,}}+={{0,2}}{_END}|(?<!{_ENCODED})(?:{_ENCODED}{{4}})++{_ENCODED}{{2}}==(?![=\w])"),
    Rule("identifier", Kind.OPAQUE, "max_length",
         rf"{_START}(?:[\p{{Latin}}\d]++(?:_++[\p{{Latin}}\d]++)++|[a-z]{{2,}}+(?:[A-Z][a-z]++)++"
         r"|__(?:[A-Z\d_]{1,60}|init|main|name|file|all)__"
         rf"|[A-Za-z]{{2,}}+(?:(?:\.|::)[A-Za-z]{{2,}}+){{2,}}+|[A-Za-z][\w.]{{0,60}}+(?=\(\))){_END}(?:\(\))?"),
    Rule("version", Kind.OPAQUE, "v1.2.3", rf"{_START}v\d++(?:\.\d++)++"),
    Rule("initials with an ampersand", Kind.OPAQUE, "AT&T",
         rf"{_START}\p{{Lu}}{{1,4}}{_AMPERSAND}\p{{Lu}}{{1,4}}\b", A_PLACE),

    # Markup around words.
    Rule("empty tag", Kind.SYMBOL, "<img/>", rf"<{TAG_NAME}{_ATTRIBUTES}(?<=/>)"),
    Rule("end tag", Kind.CLOSE, "</b>", rf"</(?P<label>{TAG_NAME})\s{{0,9}}>|\[/(?P<label>[a-z]{{1,9}})\]"),
    Rule("start tag", Kind.OPEN, "<a href=b>",
         rf"(?<!<)<(?P<label>{TAG_NAME}){_ATTRIBUTES}"
         r"|\[(?P<label>[a-z]{1,9}+)(?:=[^\[\]]{1,500}+)?\](?:(?<=\[[biu]\])(?!\()|(?=.{0,2000}?\[/(?P=label)\]))"),
    Rule("closing bracket", Kind.CLOSE, "](a.html)", rf"(?P<label>\])(?:{_LINK_TARGET}|{_LINK_LABEL})?"),
    Rule("opening bracket", Kind.OPEN, "[",
         r"(?:!(?=\[[^\[\]\n]{0,500}+\][(\[]))?\[(?=[^\[\]\n]{0,500}+(?P<label>\]))"),
    Rule("start of emphasis", Kind.OPEN, "**", rf"""(?<![^\s(\[«"'’“>\ufffc]){_EMPHASIS}(?![\s.,;:!?)]|$)"""),
    Rule("end of emphasis", Kind.CLOSE, "**", rf"(?<=\S){_EMPHASIS}(?!\w)"),

    Rule("ampersand", Kind.OPAQUE, "&amp;", rf"(?<=\S\s){_AMPERSAND}(?=\s\S)", AND),
    Rule("menu's shortcut", Kind.SHORTCUT, "&", rf"(?<!&){_AMPERSAND}(?=\p{{L}})"),
    Rule("emoji", Kind.SYMBOL, "👍🏽",
         r"(?=[\p{Extended_Pictographic}\p{Regional_Indicator}\p{Emoji_Modifier}]|[\d#*]\ufe0f?\u20e3)\X"),
    Rule("emoticon", Kind.SYMBOL, ":-)", r"(?<!\S)(?:[:;]-?[()DP]|<3)(?!\S)"),
    Rule("entity", Kind.SYMBOL, "&euro;", r"&(?:\w{2,30}+|#\d{1,7}+|#[xX]\p{AHex}{1,6}+);"),
)
# fmt: on

# Every match has one of these. Most sentences have none, and skip the long search, which also takes long to compile.
HINT = (
    r"[^\p{L}\p{M}\p{Zs}\d.,!?;:'’\"«»“”()\-]|[.:][\w(:)-]|;[-()DP]|[a-z][A-Z]|\d\p{L}|\p{L}\d|(?<![^\s(])-\S|\(\)"
    r"|^\s*+\S{0,5}[-.)]|\d\d \d{2,4} \d|\w\(\d|\d\) ?\d|\p{Extended_Pictographic}|\u20e3|-\d{4}-"
)
