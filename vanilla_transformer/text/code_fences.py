"""Finds Markdown's fenced code in a stream of lines, where no line shows that it is code."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator

import regex

from .rules import FENCE, MAX_FENCED_LINES

_OPENING = regex.compile(FENCE)


def with_code_marked(lines: Iterable[str]) -> Iterator[tuple[str, bool]]:
    """Each line, and whether it is inside a fence. A fence that is never closed holds nothing."""
    rest, ahead = iter(lines), deque[str]()
    while (line := ahead.popleft() if ahead else next(rest, None)) is not None:
        yield line, False
        if opening := _OPENING.match(line):
            closing, inside = regex.compile(rf" {{0,3}}{opening[0].strip()}"), []
            for following in itertools.chain((ahead.popleft() for _ in range(len(ahead))), rest):
                inside.append(following)
                if closing.match(following):
                    yield from ((code, True) for code in inside)
                    break
                if len(inside) > MAX_FENCED_LINES:
                    ahead.extendleft(reversed(inside))
                    break
            else:
                ahead.extend(inside)
