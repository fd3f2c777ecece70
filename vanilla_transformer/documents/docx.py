"""Word's documents. The paragraphs of every part are translated, and all other files of the archive are copied."""

import copy
import io
import itertools
import typing
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath

import regex
from lxml import etree

from ..text.inline import Kind, Piece, dissolved
from ..text.notices import Notice
from .document import Document, Inline
from .docx_settings import is_foreign, set_direction, set_language, update_bound_properties
from .xml import Elements, local_name, read_xml, sibling_tag, written_xml

MAX_UNZIPPED_BYTES, MAX_FILES = 2**28, 10_000
_HOLD_RUNS = ("hyperlink", "ins", "moveTo", "smartTag", "fldSimple", "sdt", "sdtContent", "customXml", "dir", "bdo")
_PROPERTIES = ("pPr", "sdtPr", "sdtEndPr", "smartTagPr", "customXmlPr")
_REBUILT_BY_WORD = ("proofErr", "lastRenderedPageBreak")  # they stand inside words
_CHARACTERS = {"noBreakHyphen": "\u2011", "softHyphen": "\xad"}
_KINDS = {
    "tab": Kind.BOUNDARY,
    "ptab": Kind.BOUNDARY,
    "br": Kind.LINE_BREAK,
    "cr": Kind.LINE_BREAK,
    "oMath": Kind.OPAQUE,
}
_FIELD, _STYLE, _HOLDER = "field", "style", "holder"
_PART = regex.compile(r"(?:word/.*|docProps/(?:core|app)|customXml/item\d+)\.xml")
_ENDS_SENTENCE = regex.compile(r"(?r)\p{Sentence_Terminal}\s*$")
Runs = set[etree._Element]


def read_docx(data: bytes, document: Document) -> Callable[[], bytes]:
    files = list(_unzipped(data, document))
    roots = {
        member.filename: read_xml(content, f"{document.name}/{member.filename}")
        for member, content in files
        if _PART.fullmatch(member.filename)
    }
    before = {name: etree.tostring(root) for name, root in roots.items()}
    stores = [root for name, root in roots.items() if not name.startswith("word/")]
    fillings = [_read_part(root, name, stores, document) for name, root in roots.items() if name.startswith("word/")]

    def write() -> bytes:
        for fill in fillings:
            fill()
        output = io.BytesIO()
        with zipfile.ZipFile(output, "w") as archive:
            for member, content in files:
                root = roots.get(member.filename)
                is_same = root is None or etree.tostring(root) == before[member.filename]
                archive.writestr(copy.copy(member), content if is_same else written_xml(root, content))
        return output.getvalue()

    return write


def _unzipped(data: bytes, document: Document) -> Iterator[tuple[zipfile.ZipInfo, bytes]]:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as source:
            members = source.infolist()
            if len(members) > MAX_FILES or sum(member.file_size for member in members) > MAX_UNZIPPED_BYTES:
                limits = f"{MAX_UNZIPPED_BYTES >> 20} MiB and {MAX_FILES:,} files"
                raise document.fault(None, f"unzipped, it is larger than the limit of {limits}")
            if not any(member.filename.startswith("word/document") for member in members):
                raise document.fault(None, "this archive is no DOCX file: it lacks word/document.xml")
            for member in members:
                with source.open(member) as stream:
                    yield member, stream.read(member.file_size)  # a false size cannot make it unpack more
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        cause = f"cannot read this as DOCX ({error}); an old .doc file, or one with a password, must be saved anew"
        raise document.fault(None, cause) from None


def _read_part(root: etree._Element, name: str, stores: list[etree._Element], document: Document) -> Callable[[], None]:
    """`stores` are the parts that hold the document's properties."""
    part = PurePosixPath(name).stem
    if "wordprocessingml" not in root.tag:
        if "/drawing" not in name and (texts := [text.text for text in root.iter("{*}t") if text.text]):
            document.warn(part, Notice("chart", "The text of a chart or a diagram is left as it is.", " ".join(texts)))
        return lambda: None
    styles = {paragraph: _usual_style(paragraph) for paragraph in root.iter(sibling_tag(root, "p"))}
    foreign, slots = {run for run in root.iter(sibling_tag(root, "r")) if is_foreign(run, document)}, {}
    for number, (paragraph, usual) in enumerate(styles.items(), 1):
        place = f"paragraph {number}" if part == "document" else f"{part}, paragraph {number}"
        slots[paragraph] = document.add(_with_whole_fields(_pieces(paragraph, usual, foreign)), place)
    kept, whole = (sum(len(own.text or "") for run in runs for own in run.iter("{*}t")) for runs in (foreign, [root]))
    if part == "document" and 2 * kept > whole:
        message = "Most of its text is marked as another language, and is left alone. If that is wrong, set it in Word."
        document.warn(None, Notice("other-language", message))

    def fill() -> None:
        set_language(root, document)
        for paragraph, slot in slots.items():
            if slot.is_changed:
                _fill(paragraph, slot.translation, styles[paragraph], document.new_direction)
        update_bound_properties(root, stores)

    return fill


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


def _atoms(holder: etree._Element, foreign: Runs) -> Iterator[tuple[etree._Element | None, str | etree._Element]]:
    """Each text with its style, and each other element. Text in another language is one of those."""
    for child in holder:
        if local_name(child) not in ("r", *_PROPERTIES, *_REBUILT_BY_WORD):
            yield None, child
        for part in list(child) if child.tag == sibling_tag(holder, "r") else ():
            name = local_name(part)
            is_kept = child in foreign and any(map(str.isalpha, part.text or ""))
            if (name == "t" and not is_kept) or name in _CHARACTERS:
                yield _style_of(child), _CHARACTERS.get(name) or part.text or ""
            elif name not in ("rPr", *_REBUILT_BY_WORD):
                yield None, part


def _pieces(holder: etree._Element, usual: etree._Element | None, foreign: Runs) -> Iterator[Piece]:
    for look, group in itertools.groupby(
        _atoms(holder, foreign), lambda atom: _look(atom[0]) if isinstance(atom[1], str) else None
    ):
        atoms = list(group)
        if look is not None:
            text, style = "".join(text for _, text in atoms), atoms[0][0]
            opening = Elements(Kind.OPEN, [] if style is None else [style], label=_STYLE)
            yield from [text] if look == _look(usual) else (opening, text, Elements(Kind.CLOSE, label=_STYLE))
            continue
        for _, element in atoms:
            if local_name(element) in _HOLD_RUNS:
                yield Elements(Kind.OPEN, [element], label=_HOLDER)
                yield from _pieces(element, usual, foreign)
                yield Elements(Kind.CLOSE, label=_HOLDER)
            elif local_name(element) == "t":
                is_sentence = _ENDS_SENTENCE.search(typing.cast(etree._Element, element).text)
                yield Elements(Kind.BOUNDARY if is_sentence else Kind.OPAQUE, [element])
            else:
                yield Elements(_KINDS.get(local_name(element), Kind.STANDALONE), [element])


def _field_mark(span: Elements) -> str | None:
    """begin, separate or end."""
    mark = span.elements[0]
    return mark.get(sibling_tag(mark, "fldCharType")) if local_name(mark) == "fldChar" else None


def _with_whole_fields(pieces: Iterator[Piece]) -> Inline:
    """A field's beginning and instruction become one span, which pairs with its end. Its result is between them."""
    inline: Inline = []
    instruction, depth = list[etree._Element](), 0  # the fields inside an instruction, and its own
    for piece in dissolved(pieces):
        if not isinstance(piece, Elements) or piece.label:
            inline.append(piece)
            continue
        mark = _field_mark(piece)
        if depth:
            instruction += piece.elements
            depth += (mark == "begin") - (mark == "end" or (mark == "separate" and depth == 1))
        elif mark == "begin":
            instruction, depth = piece.elements, 1
            inline.append(Elements(Kind.OPEN, instruction, label=_FIELD))
        else:
            inline.append(Elements(Kind.CLOSE, piece.elements, label=_FIELD) if mark == "end" else piece)
    return inline


def _run(holder: etree._Element, style: etree._Element | None, content: etree._Element) -> etree._Element:
    run, content.tail = holder.makeelement(sibling_tag(holder, "r")), None
    run.extend([content] if style is None else [copy.deepcopy(style), content])
    return run


def _emptied(holder: etree._Element) -> etree._Element:
    holder[:] = [child for child in holder if local_name(child) in _PROPERTIES]
    return holder


def _fill(paragraph: etree._Element, inline: Inline, usual: etree._Element | None, direction: str | None) -> None:
    holders, styles = [_emptied(paragraph)], [usual]
    for piece in inline:
        if not isinstance(piece, Elements):
            text = paragraph.makeelement(sibling_tag(paragraph, "t"))
            text.text = piece
            text.set("{http://www.w3.org/XML/1998/namespace}space", "preserve")
            holders[-1].append(_run(paragraph, styles[-1], text))
            if direction:
                set_direction(holders[-1][-1], direction)
        elif piece.label not in (_STYLE, _HOLDER):
            holders[-1].extend([_in_own_run(element) for element in piece.elements])
        elif piece.kind is Kind.CLOSE:
            (styles if piece.label == _STYLE else holders).pop()
        elif piece.label == _STYLE:
            styles.append(next(iter(piece.elements), None))
        else:
            holders[-1].append(_emptied(piece.elements[0]))
            holders.append(piece.elements[0])
    if direction:
        set_direction(paragraph, direction)


def _in_own_run(element: etree._Element) -> etree._Element:
    """If it was in a run, it gets a new one with the same style."""
    parent = element.getparent()
    return _run(parent, _style_of(parent), element) if parent is not None and local_name(parent) == "r" else element
