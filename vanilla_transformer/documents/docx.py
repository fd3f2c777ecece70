"""Word's documents. The paragraphs of every part are translated, and all other files of the archive are copied."""

import copy
import io
import itertools
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator

from lxml import etree

from ..text.prepare.shields import Kind
from .document import Document
from .inline import Code, Inline, Piece, joined
from .xml import local_name, read_xml, sibling_tag, written_xml

MAX_UNZIPPED_BYTES, MAX_FILES = 2**28, 10_000
_HOLD_RUNS = ("hyperlink", "ins", "moveTo", "smartTag", "fldSimple", "sdt", "sdtContent", "customXml", "dir", "bdo")
_PROPERTIES = ("pPr", "sdtPr", "sdtEndPr", "smartTagPr", "customXmlPr")
_REBUILT_BY_WORD = ("proofErr", "lastRenderedPageBreak")  # they stand inside words
_CHARACTERS = {"noBreakHyphen": "\u2011", "softHyphen": "\xad"}
_KINDS = {"tab": Kind.BREAK, "ptab": Kind.BREAK, "br": Kind.SYMBOL, "cr": Kind.SYMBOL, "oMath": Kind.NAME}
_FIELD, _STYLE, _HOLDER = "field", "style", "holder"


def translate_docx(data: bytes, document: Document) -> bytes:
    output = io.BytesIO()
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(output, "w") as target:
            members = source.infolist()
            if len(members) > MAX_FILES or sum(member.file_size for member in members) > MAX_UNZIPPED_BYTES:
                limits = f"{MAX_UNZIPPED_BYTES >> 20} MiB and {MAX_FILES:,} files"
                raise document.fault(None, f"unzipped, it is larger than the limit of {limits}")
            if not any(member.filename.startswith("word/document") for member in members):
                raise document.fault(None, "this archive is no DOCX file: it lacks word/document.xml")
            for member in members:
                with source.open(member) as stream:
                    content = stream.read(member.file_size)  # a false size cannot make it unpack more
                if member.filename.startswith("word/") and member.filename.endswith(".xml"):
                    content = _translated_part(content, f"{document.name}/{member.filename}", document)
                target.writestr(copy.copy(member), content)
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        cause = f"cannot read this as DOCX ({error}); an old .doc file, or one with a password, must be saved anew"
        raise document.fault(None, cause) from None
    return output.getvalue()


def _translated_part(data: bytes, name: str, document: Document) -> bytes:
    root = read_xml(data, name)
    if "wordprocessingml" not in root.tag:
        if "/drawing" not in name and any(text.text for text in root.iter("{*}t")):
            document.warn(None, f"The text of a chart or a diagram is left as it is, in {name.rpartition('/')[2]}.")
        return data
    before = etree.tostring(root)
    for language in root.iter(sibling_tag(root, "lang")):  # or the spelling checker would mark every word
        if document.target_lang and document.is_source(stated := language.get(key := sibling_tag(root, "val"), "")):
            language.set(key, stated if document.is_target(stated) else document.target_lang.replace("_", "-"))
    for paragraph in reversed(list(root.iter(sibling_tag(root, "p")))):  # a text box before the paragraph that has it
        usual = _usual_style(paragraph)
        inline = _with_whole_fields(_pieces(paragraph, usual))
        if (translation := document.translate(inline, None)) != inline:
            _fill(paragraph, translation, usual)
    return data if etree.tostring(root) == before else written_xml(root, data)


def _style_of(run: etree._Element) -> etree._Element | None:
    return run.find(sibling_tag(run, "rPr"))


def _look(style: etree._Element | None) -> tuple:
    """Word parts runs that look the same, even inside a word."""
    parts = () if style is None else style.iterdescendants(etree.Element)
    return tuple((own.tag, *sorted(own.items())) for own in parts if local_name(own) not in ("lang", "noProof"))


def _usual_style(paragraph: etree._Element) -> etree._Element | None:
    """That of the most text, where any plain text counts for more: a translation's own words should get it."""
    lengths, styles = Counter[tuple](), {}
    for run in paragraph.iterchildren(sibling_tag(paragraph, "r")):
        styles[look := _look(_style_of(run))] = _style_of(run)
        lengths[look] += sum(len(text.text or "") for text in run.iterchildren(sibling_tag(run, "t")))
    return styles[()] if lengths[()] else styles[lengths.most_common(1)[0][0]] if styles else None


def _atoms(holder: etree._Element) -> Iterator[tuple[etree._Element | None, str | etree._Element]]:
    """Each text with its style, and each other element, in a run of its own if it was in one."""
    for child in holder:
        if local_name(child) not in ("r", *_PROPERTIES, *_REBUILT_BY_WORD):
            yield None, child
        for part in list(child) if child.tag == sibling_tag(holder, "r") else ():
            if (name := local_name(part)) == "t" or name in _CHARACTERS:
                yield _style_of(child), _CHARACTERS.get(name) or part.text or ""
            elif name not in ("rPr", *_REBUILT_BY_WORD):
                yield None, _run(holder, _style_of(child), copy.deepcopy(part))


def _pieces(holder: etree._Element, usual: etree._Element | None) -> Iterator[Piece]:
    for look, group in itertools.groupby(
        _atoms(holder), lambda atom: _look(atom[0]) if isinstance(atom[1], str) else None
    ):
        atoms = list(group)
        if look is not None:
            text, style = "".join(text for _, text in atoms), atoms[0][0]
            is_usual = look == _look(usual)
            yield from [text] if is_usual else (Code(Kind.OPEN, style, _STYLE), text, Code(Kind.CLOSE, style, _STYLE))
            continue
        for _, element in atoms:
            if (name := local_name(element)) in _HOLD_RUNS:
                yield from (
                    Code(Kind.OPEN, element, _HOLDER),
                    *_pieces(element, usual),
                    Code(Kind.CLOSE, None, _HOLDER),
                )
            else:
                yield Code(_KINDS.get(local_name(element[-1]) if name == "r" else name, Kind.TAG), [element])


def _field_mark(piece: Piece) -> str | None:
    """begin, separate or end."""
    mark = piece.content[0].find("{*}fldChar") if isinstance(piece, Code) and not piece.label else None
    return None if mark is None else mark.get(sibling_tag(mark, "fldCharType"))


def _with_whole_fields(pieces: Iterator[Piece]) -> Inline:
    """A field's beginning and instruction become one code, which pairs with its end. Its result is between them."""
    inline: Inline = []
    instruction, depth = list[etree._Element](), 0  # the fields inside an instruction, and its own
    for piece in joined(pieces):
        mark = _field_mark(piece)
        if isinstance(piece, str) or piece.label:
            inline.append(piece)
        elif depth:
            instruction += piece.content
            depth += (mark == "begin") - (mark == "end" or (mark == "separate" and depth == 1))
        elif mark == "begin":
            instruction, depth = piece.content, 1
            inline.append(Code(Kind.OPEN, instruction, _FIELD))
        else:
            inline.append(Code(Kind.CLOSE, piece.content, _FIELD) if mark == "end" else piece)
    return inline


def _run(holder: etree._Element, style: etree._Element | None, content: etree._Element) -> etree._Element:
    run, content.tail = holder.makeelement(sibling_tag(holder, "r")), None
    run.extend([content] if style is None else [copy.deepcopy(style), content])
    return run


def _emptied(holder: etree._Element) -> etree._Element:
    holder[:] = [child for child in holder if local_name(child) in _PROPERTIES]
    return holder


def _fill(paragraph: etree._Element, inline: Inline, usual: etree._Element | None) -> None:
    holders, style = [_emptied(paragraph)], usual
    for piece in inline:
        if isinstance(piece, str):
            text = paragraph.makeelement(sibling_tag(paragraph, "t"))
            text.text = piece
            text.set("{http://www.w3.org/XML/1998/namespace}space", "preserve")
            holders[-1].append(_run(paragraph, style, text))
        elif piece.label == _STYLE:
            style = piece.content if piece.kind is Kind.OPEN else usual
        elif piece.label != _HOLDER:
            holders[-1].extend(piece.content)
        elif piece.kind is Kind.OPEN:
            holders[-1].append(_emptied(piece.content))
            holders.append(piece.content)
        else:
            holders.pop()
