"""What the user is told about a translation."""

import textwrap
from typing import NamedTuple

_EXCERPT = 60  # characters


class Notice(NamedTuple):
    code: str  # stays the same, whatever the wording
    message: str
    text: str = ""  # the source that it is about

    def about(self, source: object) -> "Notice":
        return self if self.text else self._replace(text=str(source))

    def __str__(self) -> str:
        start = self.text[: 4 * _EXCERPT]
        excerpt = textwrap.shorten(start, _EXCERPT, placeholder="…").removeprefix("…") or start.strip()[:_EXCERPT]
        return f"{self.message} [{self.code}]" + (f" {excerpt!r}" if excerpt else "")


def suspect(code: str, reason: str) -> Notice:
    return Notice(code, f"A translation is suspect: {reason}.")
