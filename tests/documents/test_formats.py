"""Each format, with a stand-in for the model that puts all that it is given in capitals."""

import html
import io
import json
import shutil
import subprocess
import zipfile

import polib
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree
from markdown_it import MarkdownIt
from sample_documents import WORD, asked, convert, docx, holding, po, run, xliff_1, xliff_2

from vanilla_transformer.documents.formats import ENDINGS
from vanilla_transformer.documents.opening import open_document
from vanilla_transformer.errors import UserError

WORDS = st.from_regex(r"[a-zéÀ-Ï]{1,9}(( |, |’|\xa0)[a-zé]{1,9}){0,6}[.?]?", fullmatch=True)


def part_of(data, name="document"):
    return etree.fromstring(zipfile.ZipFile(io.BytesIO(data)).read(f"word/{name}.xml"))


def runs_of(data, name="document"):
    """Each run's text or element, its style, and what holds it."""
    return [
        (
            own[-1].text or etree.QName(own[-1]).localname,
            "".join(etree.QName(s).localname for s in own.iterfind("{*}rPr/*")),
        )
        + (() if own.getparent().tag.endswith("}p") else (etree.QName(own.getparent()).localname,))
        for own in part_of(data, name).iter("{*}r")
    ]


@pytest.mark.parametrize("format", ENDINGS)
@given(WORDS, WORDS, WORDS, st.sampled_from(["\n", "\r\n"]), st.sampled_from(["", "\ufeff"]))
def test_a_translator_that_changes_nothing_gives_back_the_document(format, a, b, c, line_end, mark):
    content = holding(format, a, b, c)
    content = content if format == "docx" else mark + content.replace("\n", line_end)
    same, changed = convert(content, format, str), convert(content, format, str.swapcase)
    if format == "po":  # its job is to add a translation
        assert same.replace(f"#, fuzzy{line_end}msgctxt", "msgctxt").startswith(content.rpartition('msgstr ""')[0])
        assert polib.pofile(same)[1].msgstr == b
    elif format == "xliff":
        source, target = etree.fromstring(same.encode()).iter("{*}source", "{*}target")
        assert [source.text, *map(etree.tostring, source)] == [target.text, *map(etree.tostring, target)]
    elif format == "docx":
        assert runs_of(same) == runs_of(convert(changed, format, str.swapcase)) == runs_of(content) != runs_of(changed)
    else:
        assert same == content != changed
        if format in ("lines", "json", "markdown", "paragraphs"):  # the others may respell, and share words out anew
            assert convert(changed, format, str.swapcase).split() == content.split() or "> " in content


MARKUP = st.sampled_from([*"\n\n *_[]()<>`|#!-:\\&", "un", "    ", "<b>", "</b>", "<p>", "![", "|-|", "<!--", "-->"])


@pytest.mark.parametrize("format", ["markdown", "html", "paragraphs"])
@settings(max_examples=150)
@given(st.lists(MARKUP, max_size=25).map("".join).filter(lambda text: "<![" not in text))
def test_so_does_any_jumble_of_markup_and_a_change_loses_no_word(format, text):
    assert convert(text, format, str) == text
    assert convert(text, format).lower().count("un") == text.count("un")


HOSTILE = "<script>a</script> & \"b\" 'c' *d* [e](f) `g` | {h} --> ]]> &amp; \\ #"


def test_translated_text_stays_text():
    def out(format):
        return convert(
            holding(format, "un", "deux", "trois"), format, lambda text: f"{text} {HOSTILE}" * ("deux" in text) or text
        )

    page = etree.HTML(out("html"))
    assert HOSTILE in page.findtext(".//b") and len(page.findall(".//script")) == 1
    rendered = MarkdownIt().enable("table").render(out("markdown"))
    assert (
        etree.HTML(rendered).findtext(".//th")
        == f"deux {HOSTILE}"
        == " ".join(etree.HTML(rendered).findtext(".//em").split())
    )
    assert html.escape(HOSTILE, False) in out("vtt") and out("srt").count("-->") == 2
    assert polib.pofile(out("po"))[1].msgstr == f"deux {HOSTILE}"
    assert "'{'h'}'" in json.loads(out("json"))["b"]
    assert HOSTILE in etree.fromstring(out("xliff").encode()).findtext(".//{*}target/{*}g")
    assert runs_of(out("docx"))[1] == (f"deux {HOSTILE}", "b")


# What is in capitals here is to be translated. Each is given in lower case, but for what stands between ⟦ ⟧.
CASES = {
    "paragraphs": [
        "TITRE\n=====\n\n  UN DEUX TROIS\n  QUATRE CINQ.\n\n* SIX SEPT\n  HUIT\n* NEUF\n\n> DIX ONZE\n> DOUZE\n",
    ],
    "markdown": [
        "---\ntitle: LE TITRE\nlayout: page\n---\n"
        "TITRE\n=====\n\n## UN `le code` ##\n\n    le code\n\n- ```\n  le code\n  ```\n",
        "+++\ntitle = \"LE TITRE\"\nslug = 'le titre'\n+++\n\n- [x] FAIT \\*PAS\\*\n- [ ] **À** _FAIRE_ ~~PAS~~\n",
        "> [!⟦NOTE⟧]\n> UNE NOTE QUI EST\n> LONGUE.\n\n:::tip\nUN MOT\n:::\n",
        '[LE LIVRE][guide] ET [ICI](/ici "le titre") OU <http://a.b/c> ![UN *CHAT*](chat.png)\n\n[guide]: /le/guide\n',
        '# UN \\#\n\n<a href="a">\nDEUX</a>\n\n' + "![" * 40 + "TROIS" + "](a)" * 40,
        "## 1. UN\n\nDEUX <nom> TROIS.\n{: .le-style}\n\nUN\n: DEUX\n\n> [!⟦TIP⟧] UN\n> DEUX\n",
        "{% highlight c %}\nx\n\nx\n{% endhighlight %}\n\n!!! note\n\n    UN\n\n    - DEUX\n\nUN\n\n    le code\n",
        '=== "LE JARDIN"\n\n    UN MOT\n\n!!! tip "À SAVOIR"\n    DEUX\n',
        "::: tip BON À SAVOIR\nUN\n:::\n\n:::note[UN]\n:::\n",
        "| UN | UN |\n|----|:--:|\n|DEUX \\| TROIS|`a \\| b` QUATRE|\n| | CINQ |\n",
        "UNE NOTE[^note] ET $x + y$ POUR 5 $.\n\n[^note]: SON TEXTE\n    QUI SUIT.\n\n$$\nle calcul\n$$\n",
        '<div align="center">\n  <img alt="UN CHAT">\n  <p>UN MOT</p>\n</div>\n\n'
        "UN <kbd>ctrl</kbd> <b>DEUX</b>  \nTROIS\n",
        '<div translate="no">\n\nle texte\n\n</div>\n\n1. UN\n\n   > <p>DEUX</p>\n   >  <p>TROIS</p>\n',
    ],
    "html": [
        '<title>TITRE</title><meta name=description content="UN MOT"><style>p { le: style }</style><!-- la note -->',
        '<p class=le>UN <a href="/le?a=1&amp;b" title="DEUX">TROIS <em>&amp; QUATRE</em></a>.'
        "<p>CINQ<pre>le\ncode</pre>",
        '<input placeholder="NOM" value="le nom"><input type=submit value="ENVOYER"><img alt="UN CHAT" src="le chat">',
        '<div translate="no">le <div>mot</div> <img alt="le mot"> <i translate="yes">UN</i></div>DEUX',
        '<ul><li class="a notranslate">le mot<li>UN <span class=notranslate>le mot</span> <q lang="la">sic</q></ul>',
        "---\nt: le titre\ntitle: UN\n---\n<p>{% if a > b %}UN {{ a && b }} <%= le %> DEUX{% endif %}",
        "<script>if (a < b) { x = '<p>le mot</p>' }</script><textarea>le mot</textarea>UN <code>le code</code><a b='",
    ],
    "srt": [
        "1\n00:00:01,000 --> 00:00:02,000 x1:1\n{\\an8}<i>UN DEUX.</i>\n"
        "2\n0:00:02,5 --> 0:00:03,5\n- TROIS ?\n- 4.\n\n\n",
        "1\n00:00:01,000 --> 00:00:02,000\nUN <font color=red>DEUX</font>\n\n"
        "2\n00:00:02,000 --> 00:00:03,000\nSIX HUIT.",
    ],
    "vtt": [
        "⟦WEBVTT⟧\n\n00:01.000 --> 00:02.000\n \nUN<00:01.400><c> DEUX.</c>\n \nid\n00:08.000 --> 00:09.000\nSIX.\n",
        "⟦WEBVTT⟧\n\n00:01.000 --> 00:02.000\nUN <lang de>das wort</lang> DEUX.\n",
        "⟦WEBVTT⟧ le titre\nkind: captions\n\n⟦STYLE⟧\n::cue { le: style }\n\n"
        "le nom\n00:01.000 --> 00:02.000 align:start\n"
        "<v le héros>UN &amp; <00:01.500>DEUX.\n\n⟦NOTE⟧\nla note\n",
    ],
    "json": [
        '{"dir": "ltr", "menu_icon": "maison", "$schema": "v2", "titre": "MAISON", "lang": "FRANÇAIS"}',
        '{"la clé" :["UN\\n\\"DEUX\\"", 1.50, 1e999, true],\n\t"la clé": {"": "", "b": "TROIS"}}',
        '"UN {n, plural, offset:1 =0 {RIEN} one {# CHAT} other {# CHATS {g, select, f {À ELLE} other {À {qui}}}}}."',
        "\"L''UN '{le mot}' {n, number, ::percent} {n, selectordinal, other {#E}}\"",
    ],
}


@pytest.mark.parametrize(("format", "expected"), [(name, case) for name, cases in CASES.items() for case in cases])
def test_all_the_text_is_translated_and_nothing_else(format, expected):
    parts = expected.replace("⟧", "⟦").split("⟦")
    source = "".join(part if index % 2 else part.lower() for index, part in enumerate(parts))
    assert convert(source, format) == "".join(parts)


@pytest.mark.parametrize("format", ["paragraphs", "markdown"])
def test_wrapped_lines_are_joined_and_wrapped_again(format):
    source = "- un deux trois\n  quatre cinq\n\n私は\n猫です。\n"
    assert asked(source, format) == ["un deux trois quatre cinq", "私は猫です。"]
    assert convert(source, format, lambda text: text.replace("un", "a b c d e")).startswith(
        "- a b c d e\n  deux trois\n  quatre cinq\n"
    )


@pytest.mark.parametrize("start", ["# a", "1. a", "- a", "> a", "===", "+ a", "<div> a"])
def test_a_wrapped_line_of_markdown_starts_no_block(start):
    rendered = MarkdownIt().render(convert("un deux\ntrois", "markdown", lambda _: f"seventy {start}"))
    assert rendered.split() == f"<p>seventy {html.escape(start)}</p>".split()


def test_a_link_whose_text_is_its_label_keeps_the_label():
    assert convert("[guide] [guide][]\n\n[guide]: /a", "markdown").startswith("[GUIDE][guide] [GUIDE][guide]\n")


def test_html_gets_its_new_language_and_keeps_to_its_character_set():
    page = '<html lang="fr"><meta charset="iso-8859-1"><p lang=fr-CA>&eacute;t&eacute;\n   chaud\n</p>'
    assert convert(page, "html") == '<html lang="en"><meta charset="iso-8859-1"><p lang="en">&#201;T&#201; CHAUD\n</p>'


def test_the_links_of_a_menu_are_not_one_sentence():
    page = "<nav><a>un</a> | <a>deux</a></nav><a>trois</a> et <a>six</a>"
    assert asked(page, "html") == ["un", "deux", "(trois) et (six)"]


def cues(*texts, seconds=1):
    times = (f"00:00:{seconds * i:02},000 --> 00:00:{seconds * i:02},900" for i in range(len(texts)))
    return "\n".join(f"{i}\n{own}\n{text}\n" for i, (own, text) in enumerate(zip(times, texts, strict=True), 1))


def test_a_sentence_across_cues_is_translated_whole_and_shared_out():
    texts = "<i>Quand il pleut,</i>", "<i>je reste à\nla maison avec</i>", "Marie.", "- Oui ?\n- Non", "Je pars"
    whole = "Quand il pleut, je reste à la maison avec Marie."
    assert asked(cues(*texts), "srt") == [whole, "- Oui ?", "- Non", "Je pars"]
    assert len(asked(cues(*texts, seconds=9), "srt")) == 6
    assert asked(cues("<v A>un</v>", "<v A><i>deux</i>\n<i>six</i></v>", "<v B>dix</v>"), "srt") == [
        "un deux six",
        "dix",
    ]
    for new, shares in {
        "If it rains, I stay inside at home with Mary.": ("If it rains,", "I stay inside\nat home with", "Mary."),
        "Rain, home.": ("Rain,", "home.", "home."),
        "雨なら、家にいます。": ("雨なら、", "家に\nいま", "す。"),
    }.items():
        expected = cues(f"<i>{shares[0]}</i>", f"<i>{shares[1]}</i>", shares[2], *texts[3:])
        assert convert(cues(*texts), "srt", lambda text: new if text == whole else text) == expected  # noqa: B023


ENTRIES = (
    '# la note\n#: a.c:1\n#, c-format\nmsgctxt "menu"\nmsgid "un \\"%s\\"\\n"\nmsgstr ""',
    'msgid  "deux"\nmsgstr ""\n"Two, by a person"',
    '#, c-format\nmsgid "%d chat"\nmsgid_plural "%d chats"\nmsgstr[0] ""\nmsgstr[1] ""',
    '#| msgid "trop"\nmsgid "trois"\nmsgstr ""\n\n#~ msgid "vieux"\n#~ msgstr ""',
)
TEMPLATE = (
    "Language: \\nContent-Type: text/plain; charset=CHARSET\\nPlural-Forms: nplurals=INTEGER; plural=EXPRESSION;\\n"
)


@pytest.mark.parametrize(
    ("language", "counts"), [("en", (1, 21)), ("ru", (1, 22, 25)), ("ja", (21,)), ("bzd", (1, 21))]
)
@pytest.mark.parametrize("source", [po(*ENTRIES, header=TEMPLATE), "\n\n".join(ENTRIES)], ids=["template", "no header"])
def test_po_gets_fuzzy_translations_in_the_plural_forms_of_its_language(source, language, counts, tmp_path):
    written = convert(source, "po", lambda text: text.replace("un", "one").replace("chat", "cat"), ("fr", language))
    units = open_document("sample", source.encode(), "po", ("fr", language)).units
    first, kept, plural, last, old = catalogue = polib.pofile(written)
    assert (first.msgstr, first.msgctxt, first.tcomment, first.flags) == (
        'one "%s"\n',
        "menu",
        "la note",
        ["fuzzy", "c-format"],
    )
    assert ENTRIES[1] in written and not kept.fuzzy and last.fuzzy and last.previous_msgid == "trop" and not old.msgstr
    assert list(plural.msgstr_plural.values()) == ["%d cat" + "s" * (count > 1) for count in counts]
    assert [span.sample for unit in units for span in unit.spans if span.sample] == list(map(str, counts))
    assert catalogue.metadata["Language"] == language and convert(written, "po", languages=("fr", language)) == written
    if not shutil.which("msgfmt"):
        pytest.skip("msgfmt is not on the PATH")
    subprocess.run(["msgfmt", "--check", "--use-fuzzy", "-o", tmp_path / "mo", "-"], input=written.encode(), check=True)


INLINE_1 = (
    'UN <g id="1">DEUX</g> <x id="2"/> <bpt id="3">&lt;b&gt;</bpt>TROIS<ept id="3">&lt;/b&gt;</ept> '
    '<mrk mtype="protected">le mot</mrk><ph id="4">le code</ph>'
)
INLINE_2 = (
    'UN <pc id="1">DEUX</pc> <ph id="2"/> <sc id="3"/>TROIS<ec startRef="3"/> <mrk id="4" translate="no">le mot</mrk> '
    '<sm id="5" translate="no"/>le mot<em startRef="5"/> QUATRE'
)
REVIEW = 'state="needs-review-translation" state-qualifier="mt-suggestion"'
KEPT_1 = (
    '<group translate="no"><trans-unit id="2"><source>le mot</source></trans-unit></group>'
    '<trans-unit id="3"><source>le mot</source><target state="final">The word</target></trans-unit>'
)
KEPT_2 = (
    '<unit id="2" translate="no"><segment><source>le mot</source></segment></unit>'
    '<unit id="3"><segment state="final"><source>le mot</source><target>The word</target></segment></unit>'
)
SEGMENTS = '<mrk mtype="seg" mid="1">UN</mrk> <mrk mtype="seg" mid="2">DEUX</mrk>'


def test_xliff_1():
    def file(first="", second='<target state="new">un deux</target>', **languages):
        return xliff_1(
            f'<trans-unit id="1"><source>{INLINE_1.lower()}</source>{first}<note>la note</note></trans-unit>{KEPT_1}',
            f'<trans-unit id="4"><source>un deux</source>'
            f"<seg-source>{SEGMENTS.lower()}</seg-source>{second}</trans-unit>",
            **languages,
        )

    targets = (f"<target {REVIEW}>{own}</target>" for own in (INLINE_1, SEGMENTS))
    assert convert(file(), "xliff") == file(*targets, languages='source-language="fr" target-language="en"')


def test_xliff_2():
    def file(state="", target="", **languages):
        source = f"<source>{INLINE_2.lower().replace('startref', 'startRef')}</source>"
        return xliff_2(f'<unit id="1"><segment{state}>{source}{target}</segment></unit>{KEPT_2}', **languages)

    state = ' state="translated" subState="mt:needs-review"'
    assert convert(file(), "xliff") == file(
        state, f"<target>{INLINE_2}</target>", languages='srcLang="fr" trgLang="en"'
    )


def test_xliff_as_cat_tools_and_angular_write_it():
    def file(target, second=""):
        marks = f'<mrk mtype="seg" mid="1">By a person</mrk> <mrk mtype="seg" mid="2">{second}</mrk>'
        return xliff_1(
            f'<trans-unit id="1"><source>un deux</source><seg-source>{SEGMENTS.lower()}</seg-source>',
            f"<target {REVIEW * bool(second)}>{marks}</target></trans-unit>",
            f'<trans-unit id="2"><source>{plural.lower()}</source>{target}</trans-unit>',
            languages='source-language="fr" target-language="en"',
        )

    plural = '{n, plural, =0 {RIEN} =1 {UN} other {<x id="1"/> <g id="2">CHATS</g>}}'
    assert convert(file(""), "xliff") == file(f"<target {REVIEW}>{plural}</target>", "DEUX")


def test_a_po_file_keeps_the_plural_rule_that_its_translations_were_written_for():
    entry = '#à revoir\nmsgid "a"\nmsgid_plural "b"\nmsgstr[0] "c"\nmsgstr[1] "d"'
    source = po(entry, header="Language: \\nPlural-Forms: nplurals=2; plural=(n > 1);\\n")
    assert convert(source, "po", languages=("en", "fr")).endswith(f"\n\n{entry}\n")


def test_xliff_translates_a_bare_copy_and_just_what_is_marked_for_it():
    def targets(file):
        return list(etree.fromstring(convert(file, "xliff").encode()).iter("{*}target"))

    copied = '<trans-unit id="1"><source>un mot</source><target xml:lang="fr">un mot</target></trans-unit>'
    ((text, language),) = ((own.text, own.values()[0]) for own in targets(xliff_1(copied)))
    assert (text, language) == ("UN MOT", "en")
    sources = [
        '<unit id="1" translate="no">',
        '<segment><source>un <mrk id="a" translate="yes">deux</mrk></source></segment></unit>',
        '<unit id="2"><segment><source>un <sm id="b" translate="no"/>one.</source></segment>',
        '<segment><source>two<em startRef="b"/> trois</source></segment></unit>',
    ]
    assert ["".join(own.itertext()) for own in targets(xliff_2(*sources))] == ["un DEUX", "UN one.", "two TROIS"]


def test_a_heading_keeps_the_anchor_that_a_link_leads_to():
    source = "# L'été\n\n# Un\n\n# Un\n\n[a](#l%C3%A9t%C3%A9) [b](#un-1) [c](https://a.b/#un)"
    assert convert(source, "markdown").startswith('# <a id="lété"></a>L\'ÉTÉ\n\n# UN\n\n# <a id="un-1"></a>UN\n')


@pytest.mark.parametrize("value", ["le titre", '"le titre"', "'le titre'", ">\n  le\n  titre", "le titre # la note"])
def test_a_title_in_front_matter_stays_a_string(value):
    written = convert(f"---\ntitle: {value}\nn: 1\n---\n", "markdown", lambda _: "Yes: it's #1")
    assert yaml.safe_load(written.strip("-\n")) == {"title": "Yes: it's #1", "n": 1}


def test_the_direction_follows_the_language():
    into, back = ("en", "fa"), ("fa", "en")
    assert convert('<html lang="en" dir="ltr"><p>a', "html", languages=into) == '<html lang="fa" dir="rtl"><p>A'
    assert convert("<html><p>a", "html", languages=into) == '<html lang="fa" dir="rtl"><p>A'
    assert convert('<p dir="rtl">a<p dir="auto">b', "html", languages=back) == '<p dir="ltr">A<p dir="auto">B'
    assert convert('{"dir": "ltr", "lang": "en"}', "json", languages=into) == '{"dir": "rtl", "lang": "fa"}'
    source = docx(f"<w:p><w:pPr><w:keepNext/><w:jc/></w:pPr>{run('un', 'b')}</w:p>")
    written = convert(source, "docx", languages=into)
    assert [etree.QName(own).localname for own in part_of(written).find(".//{*}pPr")] == ["keepNext", "bidi", "jc"]
    assert runs_of(written) == [("UN", "brtl")]
    assert part_of(convert(written, "docx", str.lower, back)).find(".//{*}bidi").values() == ["0"]


def test_docx_leaves_other_languages_alone_and_updates_the_property_that_a_title_shows():
    core = '<core xmlns:dc="http://purl.org/dc/elements/1.1/"><dc:title>le titre</dc:title></core>'
    binding = """<w:dataBinding w:prefixMappings="xmlns:a='http://purl.org/dc/elements/1.1/'" """
    binding += """w:xpath="/core[1]/a:title[1]"/>"""
    title = f"<w:sdt><w:sdtPr>{binding}</w:sdtPr><w:sdtContent>{run('le titre')}</w:sdtContent></w:sdt>"
    english, canadian = run("Please keep this.", 'lang w:val="en-GB"'), run(" un mot", 'lang w:val="fr-CA"')
    written = convert(docx(f"<w:p>{title}</w:p><w:p>{english}{canadian}</w:p>", **{"docProps/core.xml": core}), "docx")
    assert [own[0] for own in runs_of(written)] == ["LE TITRE", "Please keep this.", " UN MOT"]
    assert b">LE TITRE<" in zipfile.ZipFile(io.BytesIO(written)).read("docProps/core.xml")


def field(kind):
    return f'<w:r><w:fldChar w:fldCharType="{kind}"/></w:r>'


def test_docx_keeps_styles_links_fields_and_notes_on_their_words():
    link, note = (
        f'<w:hyperlink r:id="hyperlink">{run("six", "u")}</w:hyperlink>',
        '<w:r><w:footnoteReference w:id="2"/></w:r>',
    )
    page = f"{field('begin')}<w:r><w:instrText>PAGE</w:instrText></w:r>{field('separate')}{run('7')}{field('end')}"
    body = f'<w:p>{run("u")}<w:proofErr w:type="spellEnd"/>{run("n ")}'
    body += f"{run('de', 'b')}{run('ux', 'b')}{run(' et ')}{link}{note}</w:p>"
    body += (
        f"<w:tbl><w:tr><w:tc><w:p><w:pPr><w:jc w:val='center'/></w:pPr>{run('dix', 'i')}</w:p></w:tc></w:tr></w:tbl>"
    )
    source = docx(body, header=run("page ") + page, footnote=run("note", 'lang w:val="fr-FR"'))
    assert "un (deux) et ((six))*" in asked(source, "docx")
    written = convert(source, "docx")
    assert runs_of(written) == [
        ("UN ", ""), ("DEUX", "b"), (" ET ", ""), ("SIX", "u", "hyperlink"), ("footnoteReference", ""), ("DIX", "i")
    ]  # fmt: skip
    assert [own[0] for own in runs_of(written, "header1")] == ["PAGE ", "fldChar", "PAGE", "fldChar", "7", "fldChar"]
    assert runs_of(written, "footnotes") == [("NOTE", "lang")] and part_of(written).find(".//{*}jc") is not None
    assert part_of(written, "footnotes").find(".//{*}lang").get(f"{{{WORD}}}val") == "en"


def bomb():
    with zipfile.ZipFile(data := io.BytesIO(docx("")), "a") as archive:
        archive.writestr("word/big.xml", "")
        archive.filelist[-1].file_size = 2**30
    return data.getvalue()


BROKEN = [
    ("json", '{\n"a": "b",\n"c" 1}', r":3: .*JSON"),
    ("json", '{"a": 1}\n{"a": 2}', "--format lines"),
    ("json", '[\n"{n, plural, one {un}"]', ":2: the braces"),
    ("json", "[" * 300 + "]" * 300, "limit of 256"),
    ("json", "[" * 10**5, "limit of 256"),
    ("json", json.dumps("{n, select, a {" * 10**4), "limit of 256"),
    ("html", "<div>" * 10**4, ":1: .*limit of 256"),
    ("html", b"<p>\n\xe9", ":2: .*not UTF-8"),
    ("markdown", "a\n\n" + ">" * 10**4 + " b", "limit of 256"),
    ("markdown", "un mot".encode("utf-16-le"), "UTF-16"),
    ("srt", cues("un", "deux").replace("01,000 -->", "01,000 ->"), ":6: expected the times"),
    ("srt", "un mot", ":1: expected the times"),
    ("vtt", cues("un"), ":1: .*WEBVTT"),
    ("po", po('msgid "un\nmsgstr ""'), ":4: .*PO"),
    ("po", po('msgid "un"'), ":4: .*msgstr"),
    ("po", po(*['msgid "un"\nmsgstr ""'] * 2), ":7: .*twice"),
    ("po", po('msgid "a"\nmsgid_plural "b"\nmsgstr[0] "c"\nmsgstr[1] "d"\nmsgstr[2] "e"'), ":4: .*3 plural forms"),
    ("po", __file__, ":1: .*PO"),
    ("xliff", xliff_1("<trans-unit>"), ":4: .*XML"),
    ("xliff", xliff_1("<trans-unit/>"), ":4: .*no <source>"),
    (
        "xliff",
        xliff_2(KEPT_2, languages='srcLang="en" trgLang="fr"'),
        "from en to fr, but the model translates fr to en",
    ),
    ("xliff", xliff_1("<group>" * 999), "limit of 256"),
    ("xliff", '<!DOCTYPE x [<!ENTITY e SYSTEM "other.txt">]><xliff>&e;</xliff>', "entity"),
    ("xliff", "<tmx/>", "not <tmx>"),
    ("docx", "un mot", "DOCX"),
    ("docx", docx("<w:p>"), "sample/word/document.xml:1: "),
    ("docx", bomb(), "limit of 256 MiB"),
]


@pytest.mark.parametrize(
    ("format", "content", "message"), BROKEN, ids=[f"{i}-{own[0]}" for i, own in enumerate(BROKEN)]
)
def test_a_broken_file_is_refused_with_its_line_and_cause(format, content, message):
    with pytest.raises(UserError, match=message):
        asked(content, format)
