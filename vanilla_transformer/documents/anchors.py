"""A heading's anchor comes from its words. One that a link leads to must outlive them."""

import unicodedata
import urllib.parse
from collections import Counter
from collections.abc import Iterable

import regex

_LINK = regex.compile(r"""(?:\]\(<?|\]:[ \t]*+|href=["'])(?!\w++://)[^\s()"'#]{0,500}+#([^\s()"'<>]{1,500}+)""")
_NOT_SHOWN = regex.compile(r"\]\([^()]*+\)|<[^<>]*+>")


def linked_anchors(text: str) -> set[str]:
    return {urllib.parse.unquote(anchor) for anchor in _LINK.findall(text)}


def _key(text: str) -> str:
    """What is left of an anchor whichever site generator made it: they differ in accents and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text.casefold())))


class Anchors:
    def __init__(self, linked: Iterable[str]) -> None:
        self._by_key: dict[str, list[str]] = {}
        self._seen = Counter[str]()
        for anchor in sorted(set(linked)):
            self._by_key.setdefault(_key(anchor), []).append(anchor)

    def of(self, heading: str) -> list[str]:
        """Those that lead to the next heading. A second one with the same words has -1 after its anchor."""
        key = _key(_NOT_SHOWN.sub("", heading))
        self._seen[key] += 1
        return self._by_key.get(key + (str(self._seen[key] - 1) if self._seen[key] > 1 else ""), [])
