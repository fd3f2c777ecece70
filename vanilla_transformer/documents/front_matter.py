"""The settings at the top of a page, in YAML or TOML. Only those that readers see are translated."""

import contextlib
import json
import tomllib
from collections.abc import Iterator

import regex
import yaml

from .document import Document, Skeleton, Text, written

FRONT_MATTER = r"\A(?P<rule>---|\+\+\+) *\n(?!\n)(?s:.*?)\n(?:(?P=rule)|\.\.\.) *(?=\n|\Z)"
_KEYS = ("title", "subtitle", "description", "summary", "excerpt", "linktitle", "sidebar_label")
_TOML_STRING = regex.compile(r"""(?m)^(\w++) *= *("(?:[^"\\\n]|\\.)++"|'[^'\n]++')""")


def _values(text: str) -> Iterator[tuple[str, str, int, int]]:
    """Gives each key with its string, and where that starts and ends. What cannot be parsed gives none."""
    with contextlib.suppress(yaml.YAMLError, tomllib.TOMLDecodeError):
        if text.startswith("+++"):
            for found in _TOML_STRING.finditer(text):
                yield found[1], tomllib.loads(found[0])[found[1]], found.start(2), found.end(2)
            return
        root = yaml.compose(text[: text.rindex("\n") + 1], yaml.SafeLoader)
        for key, value in root.value if isinstance(root, yaml.MappingNode) else ():
            start, end = value.start_mark.index, value.end_mark.index
            if value.tag.endswith(":str") and text[start] not in "&!" and start >= key.end_mark.index:
                yield str(key.value), value.value, start, start + len(text[start:end].rstrip())


def read_front_matter(text: str, document: Document) -> Skeleton:
    parts, position = list[Text](), 0
    for key, value, start, end in _values(text):
        if key.lower() in _KEYS:
            parts += [text[position:start], _string(value, text[start:end], text.count("\n", 0, start) + 1, document)]
            position = end
    return lambda: written(*parts, text[position:])


def _string(value: str, spelling: str, line: int, document: Document) -> Skeleton:
    slot = document.add([value], line)

    def write() -> str:
        if not slot.is_changed:
            return spelling
        with contextlib.suppress(yaml.YAMLError, ValueError):
            if spelling == value and yaml.safe_load(f"key: {slot.text()}") == {"key": slot.text()}:
                return slot.text()
        return json.dumps(slot.text(), ensure_ascii=False)  # a string in both languages

    return write
