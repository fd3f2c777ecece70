"""A model with several target languages reads a tag such as >>de<< before each sentence."""

from collections.abc import Container, Mapping
from typing import NamedTuple

import regex

from ..io.directions import Direction, require_one

LANGUAGE_TAG = regex.compile(r"\s*(>>[\w-]+<<)\s*")


class LanguageTags(NamedTuple):
    directions: list[Direction]  # those that the caller has left open
    by_language: Mapping[str, str]
    vocabulary: Container[str]  # an imported model may know further tags

    def usual(self) -> str:
        """What goes before a sentence that has no tag of its own."""
        require_one(self.directions, 1)
        return self.by_language.get(self.directions[0][1], "")

    def split(self, text: str) -> tuple[int, str]:
        """Gives the length of the text's own tag, and what goes before each of its sentences."""
        tag = LANGUAGE_TAG.match(text)
        if tag and (tag[1] in self.by_language.values() or tag[1] in self.vocabulary):
            return tag.end(), tag[1] + " "
        return 0, self.usual()
