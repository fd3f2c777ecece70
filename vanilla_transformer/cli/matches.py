"""Counts what a translation memory has done, for a command's last line."""

import sys
from collections import Counter
from collections.abc import Sequence

from ..memory.match import NEAR, Match


class MatchCount:
    """A text counts once, by its best match."""

    def __init__(self) -> None:
        self._counts = Counter[str]()

    def add(self, matches: Sequence[Match]) -> None:
        is_near = any(match.similarity >= NEAR for match in matches)
        is_exact = any(match.exact for match in matches)
        self._counts["exact" if is_exact else "near" if is_near else "some" if matches else "none"] += 1

    def say(self) -> None:
        exact, near, some, none = (self._counts[kind] for kind in ("exact", "near", "some", "none"))
        print(
            f"Texts with a match in the memory: {exact:,} exact, {near:,} near ({NEAR:.0%} or more), "
            f"{some:,} partial, {none:,} without.",
            file=sys.stderr,
        )
