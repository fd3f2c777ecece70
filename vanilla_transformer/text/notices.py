"""What the user is told about a translation."""

from typing import NamedTuple


class Notice(NamedTuple):
    code: str  # stays the same, whatever the wording
    message: str


def suspect(code: str, reason: str) -> Notice:
    return Notice(code, f"A translation is suspect: {reason}.")
