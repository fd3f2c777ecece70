"""What must change in a Word file beside its text: its language, its direction, and the properties that it shows."""

from collections.abc import Iterable

import regex
from lxml import etree

from ..io.languages import is_right_to_left, script_of
from .document import Document
from .xml import local_name, sibling_tag

# Word refuses settings that are out of order. Each of these goes before the first of its set.
_COMES_BEFORE = {
    "bidi": "adjustRightInd snapToGrid spacing ind contextualSpacing mirrorIndents suppressOverlap jc textDirection "
    "textAlignment textboxTightWrap outlineLvl divId cnfStyle rPr sectPr pPrChange",
    "rtl": "cs em lang eastAsianLayout specVanish oMath rPrChange",
}
_PREFIX = regex.compile(r"""xmlns:(\w+)=["']([^"']*)""")


def _language_key(element: etree._Element, language: str | None) -> str:
    """Word keeps a language for each of three groups of scripts."""
    is_east_asian = script_of(language) in ("Hans", "Hant", "Jpan", "Kore")
    return sibling_tag(element, "eastAsia" if is_east_asian else "bidi" if is_right_to_left(language) else "val")


def is_foreign(run: etree._Element, document: Document) -> bool:
    """Only a run's own mark counts. That of a style is often just the language of the program."""
    marks = (own.get(_language_key(own, document.source_lang)) for own in run.iterfind("{*}rPr/{*}lang"))
    return any(mark and mark != "x-none" and not document.is_source(mark) for mark in marks)


def set_language(root: etree._Element, document: Document) -> None:
    """Or the spelling checker would mark every word."""
    for mark in root.iter(sibling_tag(root, "lang")) if document.target_lang else ():
        stated, key = mark.get(_language_key(mark, document.source_lang)), _language_key(mark, document.target_lang)
        if stated and document.is_source(stated) and not document.is_target(mark.get(key, "")):
            mark.set(key, str(document.target_lang).replace("_", "-"))


def set_direction(holder: etree._Element, direction: str) -> None:
    """Of a paragraph or a run."""
    group, name = ("pPr", "bidi") if local_name(holder) == "p" else ("rPr", "rtl")
    if (settings := holder.find(sibling_tag(holder, group))) is None:
        holder.insert(0, settings := holder.makeelement(sibling_tag(holder, group)))
    settings[:] = [own for own in settings if local_name(own) != name]
    later = (index for index, own in enumerate(settings) if local_name(own) in _COMES_BEFORE[name].split())
    value = {} if direction == "rtl" else {sibling_tag(holder, "val"): "0"}
    settings.insert(next(later, len(settings)), holder.makeelement(sibling_tag(holder, name), value))


def update_bound_properties(root: etree._Element, stores: Iterable[etree._Element]) -> None:
    """A title may be a view of a property, whose text Word puts back when it opens the file."""
    for binding in root.iterfind(".//{*}sdt/{*}sdtPr/{*}dataBinding"):
        control = binding.getparent().getparent()
        if any(local_name(own) in ("showingPlcHdr", "date", "dropDownList", "checkbox") for own in control[0]):
            continue
        content = control.find("{*}sdtContent")
        paragraphs = [] if content is None else list(content.iter("{*}p")) or [content]
        text = "\n".join("".join(own.text or "" for own in paragraph.iter("{*}t")) for paragraph in paragraphs)
        path, prefixes = (binding.get(sibling_tag(binding, name), "") for name in ("xpath", "prefixMappings"))
        for store in stores if text and regex.fullmatch(r"(?:/[\w.:-]+(?:\[\d+\])?)+", path) else ():
            try:
                found = store.getroottree().xpath(path, namespaces=dict(_PREFIX.findall(prefixes)))
            except (etree.XPathError, TypeError):  # Word too takes the binding for dead
                continue
            for element in found:
                element.text = text
