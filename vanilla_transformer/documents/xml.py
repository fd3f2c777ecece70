"""Reads and writes the XML of XLIFF and DOCX."""

import io
from dataclasses import dataclass, field

import regex
from lxml import etree

from ..text.inline import Span
from .document import TOO_DEEP, fault

_DECLARATION = regex.compile(rb"(?:\xef\xbb\xbf)?<\?xml[^>]*+>\s*+")


@dataclass(frozen=True, eq=False)
class Elements(Span):
    """A span of a format that is XML."""

    elements: list[etree._Element] = field(default_factory=list)


def read_xml(data: bytes, name: object) -> etree._Element:
    """libxml2 itself refuses more than 256 levels."""
    try:
        root = etree.parse(io.BytesIO(data), etree.XMLParser(resolve_entities=False, strip_cdata=False)).getroot()
    except etree.XMLSyntaxError as error:
        reason = regex.sub(r", line \d+, column \d+$", "", " ".join(error.msg.split()))
        raise fault(
            name, error.lineno, TOO_DEEP if "depth" in reason else f"cannot read this as XML ({reason})"
        ) from None
    for entity in root.iter(etree.Entity):
        raise fault(name, entity.getparent().sourceline, f"the entity {entity.text} is not read; write out its text")
    return root


def written_xml(root: etree._Element, original: bytes) -> bytes:
    """With the declaration, the encoding and the line ends that it had."""
    tree, declaration = root.getroottree(), _DECLARATION.match(original)
    if not original.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"<") or b"\0" in original[:4]:  # UTF-16
        return etree.tostring(tree, encoding="UTF-16")
    body = etree.tostring(tree, encoding=tree.docinfo.encoding, xml_declaration=False)
    body = body.replace(b"\n", b"\r\n") if b"\r\n" in original else body
    return (declaration[0] if declaration else b"") + body + original[len(original.rstrip()) :]


def local_name(element: etree._Element) -> str:
    """Empty for a comment."""
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def sibling_tag(element: etree._Element, name: str) -> str:
    return element.tag.removesuffix(local_name(element)) + name
