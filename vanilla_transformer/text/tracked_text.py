"""Text that remembers where each of its characters came from."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import regex


class TrackedText(NamedTuple):
    """`origins[i]` is the position, in the user's text, of what became `text[i]`. They never fall."""

    text: str
    origins: Sequence[int]

    @classmethod
    def of(cls, text: str) -> "TrackedText":
        return cls(text, range(len(text)))

    def replace(self, edits: Iterable[tuple[int, int, str]]) -> "TrackedText":
        """Each edit is (start, end, new text); they come in order."""
        parts: list[str] = []
        origins: list[int] = []
        position = 0
        for start, end, new in edits:
            old = self.origins[start:end] or self.origins[-1:]
            parts += [self.text[position:start], new]
            origins += [*self.origins[position:start], *(old[i * len(old) // len(new)] for i in range(len(new)))]
            position = end
        if not parts:
            return self
        return TrackedText("".join(parts) + self.text[position:], [*origins, *self.origins[position:]])

    def sub(self, pattern: regex.Pattern, new: Callable[[regex.Match], str]) -> "TrackedText":
        if not pattern.search(self.text):
            return self
        return self.replace((match.start(), match.end(), new(match)) for match in pattern.finditer(self.text))
