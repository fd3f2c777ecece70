"""Works on the next batches of a stream while the caller is busy with one."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Batch = TypeVar("Batch")
Result = TypeVar("Result")


def mapped_ahead(work: Callable[[Batch], Result], batches: Iterable[Batch], threads: int) -> Iterator[Result]:
    """Like `map`, for work that releases Python's lock. The pool's own `map` would read all batches at once."""
    with ThreadPoolExecutor(threads) as pool:
        begun = deque[Future[Result]]()
        for batch in batches:
            begun.append(pool.submit(work, batch))
            if len(begun) > threads:
                yield begun.popleft().result()
        yield from (future.result() for future in begun)


def batched(items: Iterable[Batch], size: int) -> Iterator[list[Batch]]:
    remaining = iter(items)
    return iter(lambda: list(itertools.islice(remaining, size)), [])
