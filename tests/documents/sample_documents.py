"""A document in each format, whose translatable words are given, and a way to translate it without a model."""

import html
import io
import json
import zipfile

from vanilla_transformer.documents.opening import open_document
from vanilla_transformer.text.inline import Kind, Unit
from vanilla_transformer.text.results import Outcome, Rendering


def shout(text):
    return text.upper()


def convert(content, format, change=shout, languages=("fr", "en")):
    """`change` gets the text between the spans."""
    data = content.encode() if isinstance(content, str) else content
    document = open_document("sample", data, format, languages)
    units = [Unit.of(change(piece) if isinstance(piece, str) else piece for piece in unit) for unit in document.units]
    written = document.written([Outcome([Rendering(unit)], []) for unit in units])
    return written.decode() if isinstance(content, str) else written


def asked(content, format, languages=("fr", "en")):
    """What the model is to translate, with ( and ) for the spans of a pair and * for any other."""
    document = open_document("sample", content.encode() if isinstance(content, str) else content, format, languages)
    return [
        unit.spelt(lambda span: {Kind.OPEN: "(", Kind.CLOSE: ")"}.get(span.kind, "*")).text for unit in document.units
    ]


def po(*entries, header="Language: en\\nContent-Type: text/plain; charset=UTF-8\\n"):
    return "\n".join([f'msgid ""\nmsgstr "{header}"\n', *(entry + "\n" for entry in entries)])


def xliff_1(*units, languages='source-language="fr"'):
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2" version="1.2">\n'
        f'<file original="a" datatype="plaintext" {languages}><body>\n{"".join(units)}</body></file></xliff>\n'
    )


def xliff_2(*units, languages='srcLang="fr"'):
    return (
        f'<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" {languages}>'
        f'<file id="f">{"".join(units)}</file></xliff>'
    )


WORD = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
_OFFICE = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_PACKAGE = "http://schemas.openxmlformats.org/package/2006"


def run(text, style=""):
    return f'<w:r>{style and f"<w:rPr><w:{style}/></w:rPr>"}<w:t xml:space="preserve">{html.escape(text)}</w:t></w:r>'


def docx(body, header="", footnote="", **others):
    spaces, kind = (
        f'xmlns:w="{WORD}" xmlns:r="{_OFFICE}"',
        "application/vnd.openxmlformats-officedocument.wordprocessingml",
    )
    parts = {"document": "document.main", "header1": "header", "footnotes": "footnotes"}

    def relations(*rows):
        listed = "".join(f'<Relationship Id="{key}" Type="{_OFFICE}/{key}" Target={target}/>' for key, target in rows)
        return f'<Relationships xmlns="{_PACKAGE}/relationships">{listed}</Relationships>'

    files = {
        "[Content_Types].xml": f'<Types xmlns="{_PACKAGE}/content-types">'
        '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
        + "".join(
            f'<Override PartName="/word/{name}.xml" ContentType="{kind}.{own}+xml"/>' for name, own in parts.items()
        )
        + "</Types>",
        "_rels/.rels": relations(("officeDocument", '"word/document.xml"')),
        "word/_rels/document.xml.rels": relations(
            ("header", '"header1.xml"'),
            ("footnotes", '"footnotes.xml"'),
            ("hyperlink", '"https://example.org/" TargetMode="External"'),
        ),
        "word/document.xml": f"<w:document {spaces}><w:body>{body}"
        '<w:sectPr><w:headerReference w:type="default" r:id="header"/></w:sectPr></w:body></w:document>',
        "word/header1.xml": f"<w:hdr {spaces}><w:p>{header}</w:p></w:hdr>",
        "word/footnotes.xml": f'<w:footnotes {spaces}><w:footnote w:id="2">'
        f"<w:p>{footnote}</w:p></w:footnote></w:footnotes>",
    }
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in (files | others).items():
            archive.writestr(name, content)
    return data.getvalue()


def holding(format, a, b, c):
    """Three texts, where `b` has a style or a place of its own. Only the last two formats need them escaped."""
    x, y, z = (html.escape(text, False) for text in (a, b, c))
    return {
        "lines": f"{a}\n\n```\nle code\n```\n  {b} {c}",
        "paragraphs": f"{a}\n{b}\n\n- {c}\n  {a}\n=====\n",
        "markdown": f"---\nt: le titre\n---\n# {a}\n\n> {a} *{b}*\n> [{c}][r]\n\n| {b} |\n|-|\n| {c} |\n\n[r]: /u\n",
        "html": f"<!doctype html><P title='{html.escape(c)}'>{x}\n<b>{y}</b><BR>{z}<script>le('code')</script>",
        "srt": f"7\n00:00:01,000 --> 00:00:02,000\n{a}\n\n9\n00:00:02,100 --> 00:00:03,000\n<i>{b}\n{c}</i>\n",
        "vtt": f"WEBVTT\n\nNOTE la note\n\n00:01.000 --> 00:02.000 line:0\n"
        f"{x} <b>{y}</b>\n\nid\n00:09.000 --> 00:10.000\n{z}",
        "po": po(f'#, fuzzy\nmsgid "1 {a}"\nmsgstr "{b}"', f'# {c}\nmsgctxt "c"\nmsgid "{b}"\nmsgstr ""'),
        "json": json.dumps(
            {"la clé": [a, 1.0, None], "b": f"{b} {{n, plural, one {{{c}}} other {{{c}}}}}"},
            indent=3,
            ensure_ascii=False,
        ),
        "xliff": xliff_1(f'<trans-unit id="1"><source>{x} <g id="1">{y}</g><x id="2"/> {z}</source></trans-unit>'),
        "docx": docx(f"<w:p>{run(a + ' ')}{run(b, 'b')}</w:p>", header=run(c)),
    }[format]
