"""XLIFF 1.2 and 2.x. A unit that has no translation gets one that is marked for review."""

import copy
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from lxml import etree

from ..text.inline import Kind, Piece, text_of
from .document import Document, Inline, Markup, fault, spelling_of
from .icu import read_inline
from .wrapping import flowed
from .xml import Elements, local_name, read_xml, sibling_tag, written_xml

_SPACE = "{http://www.w3.org/XML/1998/namespace}space"
_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
_UNTRANSLATED = ("new", "needs-translation", "initial")
_FOR_REVIEW = {
    "trans-unit": {"state": "needs-review-translation", "state-qualifier": "mt-suggestion"},
    "segment": {"state": "translated", "subState": "mt:needs-review"},
}
_MOST_SEGMENTS = 200  # that a marker is followed across
_IN_CORPUS = {Kind.LINE_BREAK: " ", Kind.OPAQUE: "{}"}
_HALVES = dict.fromkeys(("bpt", "bx", "sc", "sm"), Kind.OPEN) | dict.fromkeys(("ept", "ex", "ec", "em"), Kind.CLOSE)

Scopes = list[tuple[str, bool]]  # those that are open, outermost first: the id of each, and whether it translates


class Entry(NamedTuple):
    """`element` is a trans-unit or a segment, and `holder` names its languages, in the attributes `keys`."""

    element: etree._Element
    holder: etree._Element
    keys: tuple[str, str]

    @property
    def languages(self) -> list[str | None]:
        return [self.holder.get(key) for key in self.keys]

    def side(self, name: str) -> etree._Element | None:
        return self.element.find(sibling_tag(self.element, name))

    @property
    def stated(self) -> etree._Element:
        """What has the state."""
        target = self.side("target")
        return target if target is not None and local_name(self.element) == "trans-unit" else self.element

    @property
    def is_translated(self) -> bool:
        target = self.side("target")
        has_text = target is not None and bool("".join(target.itertext()).strip())
        is_closed = self.element.get("approved") == "yes" or self.stated.get("state") in ("final", "signed-off")
        return is_closed or (has_text and self.stated.get("state") not in _UNTRANSLATED)

    @property
    def is_copy(self) -> bool:
        """Many tools fill a new target with its source, and give it no state."""
        is_stated = self.stated.get("state") or self.element.get("approved") == "yes"
        return not is_stated and self.text("target") == self.text("source")

    @property
    def needs_review(self) -> bool:
        return "needs-" in self.stated.get("state", "") + self.stated.get("subState", "")

    def text(self, name: str) -> str:
        side = self.side(name)
        pieces = () if side is None else _pieces(side, [("", True)])
        return text_of(flowed([own if isinstance(own, str) else _IN_CORPUS.get(own.kind, "") for own in pieces])[1])

    def gaps(self) -> list[tuple[etree._Element, etree._Element]]:
        """A CAT tool gives each segment of a target a mark, which is empty until it is translated."""
        sources, targets = (
            {mark.get("mid"): mark for mark in self.element.iterfind(f"{{*}}{side}//{{*}}mrk[@mtype='seg']")}
            for side in ("seg-source", "target")
        )
        return [
            (sources[key], mark) for key, mark in targets.items() if key in sources and not (len(mark) or mark.text)
        ]


def units_of(root: etree._Element, name: object) -> Iterator[Entry]:
    if local_name(root) != "xliff":
        raise fault(name, root.sourceline, f"an XLIFF file starts with <xliff>, not <{local_name(root)}>")
    is_first = root.get("version", "1").startswith("1")
    for holder in root.iterchildren("{*}file") if is_first else [root]:
        for element in holder.iter(sibling_tag(root, "trans-unit" if is_first else "segment")):
            unit = Entry(
                element, holder, ("source-language", "target-language") if is_first else ("srcLang", "trgLang")
            )
            if unit.side("source") is None:
                raise fault(name, element.sourceline, f"this <{local_name(element)}> has no <source>")
            yield unit


def _inherited(element: etree._Element, attribute: str) -> str | None:
    return next((value for own in (element, *element.iterancestors()) if (value := own.get(attribute))), None)


def _setting(element: etree._Element) -> bool | None:
    """Whether it says that what it marks is to be translated. None if it says nothing."""
    return False if element.get("mtype") == "protected" else {"yes": True, "no": False}.get(element.get("translate"))


def _follow(marker: etree._Element, scopes: Scopes) -> None:
    """XLIFF 2 marks a stretch with <sm/> and <em/>, which may be in different segments."""
    if local_name(marker) == "em":
        scopes[1:] = [scope for scope in scopes[1:] if scope[0] != marker.get("startRef")]
    elif local_name(marker) == "sm" and (setting := _setting(marker)) is not None:
        scopes.append((marker.get("id"), setting))


def _text(text: str | None, scopes: Scopes) -> Piece:
    """Kept words may be part of a sentence. In a unit that is kept, it is the other way round."""
    if scopes[-1][1] or not (text and text.strip()):
        return text or ""
    return Markup(Kind.OPAQUE if scopes[0][1] else Kind.BOUNDARY, text)


def _pieces(element: etree._Element, scopes: Scopes) -> Iterator[Piece]:
    """An element that holds text is a pair of spans with no label."""
    yield _text(element.text, scopes)
    for child in element:
        name, key = local_name(child), child.get("rid") or child.get("startRef") or child.get("id") or "?"
        if name in ("g", "pc", "mrk"):
            setting = _setting(child)
            inner = _pieces(child, scopes if setting is None else [*scopes, (key, setting)])
            whole = [Elements(Kind.OPEN, [child]), *inner, Elements(Kind.CLOSE, [child])]
            yield from [Markup(Kind.BOUNDARY), *whole, Markup(Kind.BOUNDARY)] if child.get("mtype") == "seg" else whole
        elif name in _HALVES:
            _follow(child, scopes)
            yield Elements(_HALVES[name], [child], label=key)
        elif name == "x" and key.startswith(("START_", "CLOSE_")):  # as Angular writes tags
            yield Elements(
                Kind.OPEN if key[0] == "S" else Kind.CLOSE, [child], label=key[5:].rstrip("_0123456789") or "_"
            )
        elif "lb" in (child.get("ctype"), child.get("subType", "")[4:]):
            yield Elements(Kind.LINE_BREAK, [child])
        else:
            yield Elements(Kind.STANDALONE if name in ("", "it", "cp") else Kind.OPAQUE, [child])
        yield _text(child.tail, scopes)


def _fill(target: etree._Element, inline: Inline) -> None:
    target.text, target[:], around = None, [], [target]
    for piece in inline:
        parent = around[-1]
        if not isinstance(piece, Elements) and len(parent):
            parent[-1].tail = (parent[-1].tail or "") + spelling_of(piece)
        elif not isinstance(piece, Elements):
            parent.text = (parent.text or "") + spelling_of(piece)
        elif piece.label or piece.kind not in (Kind.OPEN, Kind.CLOSE):
            parent.append(copy.deepcopy(piece.elements[0]))
            parent[-1].tail = None
        elif piece.kind is Kind.OPEN:
            around.append(etree.SubElement(parent, piece.elements[0].tag, piece.elements[0].attrib))
        else:
            around.pop()


def read_xliff(data: bytes, document: Document) -> Callable[[], bytes]:
    root, fillings = read_xml(data, document.name), list[Callable[[], None]]()
    for unit in units_of(root, document.name):
        source_lang, target_lang = unit.languages
        if (source_lang and not document.is_source(source_lang)) or (
            target_lang and not document.is_target(target_lang)
        ):
            ours = f"{document.source_lang} to {document.target_lang}"
            cause = f"the file is from {source_lang or '?'} to {target_lang or '?'}, but the model translates {ours}"
            raise document.fault(unit.holder.sourceline, cause)
        scopes = _scopes(unit, document)
        has_text = any(own for _, own in scopes) or any(map(_setting, unit.element.iterfind("{*}source//*")))
        if has_text and (unit.gaps() or not unit.is_translated or unit.is_copy):
            unit.holder.set(unit.keys[1], target_lang or (document.target_lang or "und").replace("_", "-"))
            fillings += [_filling(*sides, scopes, document) for sides in unit.gaps() or [_whole(unit)]]
            unit.stated.attrib.update(_FOR_REVIEW[local_name(unit.element)])

    def write() -> bytes:
        for fill in fillings:
            fill()
        return written_xml(root, data)

    return write


def _scopes(unit: Entry, document: Document) -> Scopes:
    """Those that are open where its source starts."""
    language = next((own.get(_LANG) for own in unit.element.iterfind("{*}source")), None)
    scopes = [("", _inherited(unit.element, "translate") != "no" and (not language or document.is_source(language)))]
    earlier = unit.element.itersiblings(preceding=True) if local_name(unit.element) == "segment" else ()
    for segment in reversed(list(itertools.islice(earlier, _MOST_SEGMENTS))):
        for marker in segment.iterfind("{*}source//*"):
            _follow(marker, scopes)
    return scopes


def _whole(unit: Entry) -> tuple[etree._Element, etree._Element]:
    """Its source, and its target, which is added if there is none."""
    source = [own for own in map(unit.side, ("source", "seg-source")) if own is not None][-1]
    if (target := unit.side("target")) is None:
        source.addnext(target := source.makeelement(sibling_tag(source, "target")))
        target.tail, source.tail = source.tail or target.tail, unit.element.text
    if space := source.get(_SPACE):
        target.set(_SPACE, space)
    return source, target


def _filling(source: etree._Element, target: etree._Element, scopes: Scopes, document: Document) -> Callable[[], None]:
    if target.get(_LANG) and document.target_lang and not document.is_target(target.get(_LANG)):
        target.set(_LANG, document.target_lang.replace("_", "-"))
    pieces = list(_pieces(source, list(scopes)))
    before, inline, after = ("", pieces, "") if _inherited(source, _SPACE) == "preserve" else flowed(pieces)
    translation = read_inline(inline, document, source.sourceline)
    return lambda: _fill(target, [before, *translation(), after])
