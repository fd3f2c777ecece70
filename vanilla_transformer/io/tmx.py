"""Translation memories in TMX, read one unit at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import IO

from lxml import etree

from ..errors import UserError
from .languages import best_matches
from .lines import open_bytes
from .pairs import WITH_PLACEHOLDERS, MissingLanguage, Pair, Report, Selection

MAX_UNIT_BYTES = 2**23
_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
# These hold the original document's formatting codes, which are not part of the sentence.
_INLINE_CODES = {"bpt", "ept", "it", "ph", "ut"}


def _units(stream: IO[bytes], path: Path) -> Iterator[etree._Element]:
    # libxml2 itself refuses more than 256 levels of nesting.
    parser = etree.XMLPullParser(["end"], tag="{*}tu", resolve_entities=False, remove_comments=True, remove_pis=True)
    pending = 0
    while block := stream.read(2**16):
        parser.feed(block)
        for error in parser.feed_error_log.filter_from_errors():  # an undeclared entity stops it without raising
            raise UserError(f"{path}:{error.line}: cannot read this as TMX ({error.message}).")
        pending += len(block)
        for _, unit in parser.read_events():
            pending = 0
            yield unit
            unit.clear()
            while unit.getprevious() is not None:
                del unit.getparent()[0]
        if pending > MAX_UNIT_BYTES:
            raise UserError(f"{path}: found no end of a <tu> unit within the limit of 8 MiB; is this a TMX file?")
    parser.close()


def _text(element: etree._Element, path: Path, report: Report) -> str:
    parts = [element.text or ""]
    for child in element:
        if child.tag is etree.Entity:
            raise UserError(f"{path}:{element.sourceline}: the entity {child.text} is not read; write out its text.")
        if etree.QName(child).localname in _INLINE_CODES:
            report.note(f"{path}: inline formatting codes (bpt, ept, it, ph, ut) were left out of the text")
            parts.append(" " if child.get("type") == "lb" else "")
        else:
            parts.append(_text(child, path, report))
        parts.append(child.tail or "")
    return "".join(parts)


def read_tmx(path: Path, selection: Selection, report: Report) -> Iterator[Pair]:
    seen: set[str] = set()
    complete = 0
    try:
        with open_bytes(path) as stream:
            for unit in _units(stream, path):
                variants = [variant for variant in unit.iterfind("{*}tuv") if variant.find("{*}seg") is not None]
                labels = [variant.get(_XML_LANG) or variant.get("lang") or "" for variant in variants]
                source, target = (best_matches(labels, language) for language in selection.languages)
                if not source or not target or source[0] == target[0]:
                    report.skipped["units that lack one of the languages"] += 1
                    seen.update(labels if len(seen) < 20 else ())
                    continue
                if len(source) + len(target) > 2:
                    report.skipped["further variants of a language in a unit"] += len(source) + len(target) - 2
                complete += 1
                if selection.skips_placeholders and unit.find(".//{*}ph") is not None:
                    report.skipped[WITH_PLACEHOLDERS] += 1
                    continue
                yield Pair(*(_text(variants[side[0]].find("{*}seg"), path, report) for side in (source, target)))
    except etree.XMLSyntaxError as error:
        reason = " ".join(error.msg.split())
        raise UserError(f"{path}:{error.lineno or 1}: cannot read this as TMX ({reason}).") from None
    if seen and not complete:
        wanted = " and ".join(selection.languages)
        raise MissingLanguage(f"{path}: no unit has both {wanted}; its languages are {', '.join(sorted(seen))}.")
