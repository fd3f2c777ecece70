"""Translates together the sentences that arrive together. Nothing waits for company: a batch is what came meanwhile.

One of the two threads serves only short requests, so those never wait for a long one.
"""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

from ..machine.processors import SHARED_BY
from ..text.inline import Unit
from ..text.results import Outcome, Wanted
from ..text.segment import Passage, Sentence
from ..translator import Translator

SHORT = 1000  # characters
_THREADS = 2
# A long request goes in parts. So it takes turns with others, and ends soon when its client has gone.
_PART_CHARACTERS = 6000
Item = TypeVar("Item")


class Way(NamedTuple):
    """Only sentences that go the same way can share a batch."""

    translator: Translator
    wanted: Wanted


class _Part(NamedTuple):
    way: Way
    sentences: Sequence[Sentence]
    is_short: bool  # its whole request is
    future: asyncio.Future

    @property
    def size(self) -> int:
        return sum(len(sentence.unit) for sentence in self.sentences)


def _in_parts(items: Sequence[Item], size_of: Callable[[Item], int]) -> Iterator[Sequence[Item]]:
    start = size = 0
    for end, item in enumerate(items, 1):
        size += size_of(item) + 1
        if size >= _PART_CHARACTERS or end == len(items):
            yield items[start:end]
            start, size = end, 0


def _translated(parts: list[_Part]) -> list[list[Outcome] | Exception]:
    translator, wanted = parts[0].way
    sentences = [sentence for part in parts for sentence in part.sentences]
    try:
        results = iter(translator.core().translate_sentences(sentences, wanted))
    except Exception as error:  # each is tried alone, so that only the one at fault fails
        return [_translated([part])[0] for part in parts] if parts[1:] else [error]
    return [[next(results) for _ in part.sentences] for part in parts]


def _settle(parts: list[_Part], outcomes: list[list[Outcome] | Exception]) -> None:
    for part, outcome in zip(parts, outcomes, strict=True):
        if not part.future.done():
            part.future.set_exception(outcome) if isinstance(outcome, Exception) else part.future.set_result(outcome)


class Batcher:
    def __init__(self) -> None:
        self._waiting, self._arrival = deque[_Part](), threading.Condition()
        self._unanswered = 0
        self._slow_lane = ThreadPoolExecutor(1)  # more threads would only take Python's lock from the short requests
        self._large_files = ThreadPoolExecutor(1)
        for takes_long in (True, False):
            threading.Thread(target=self._work, args=[takes_long], daemon=True).start()

    async def run(self, work: Callable[[], Item], is_short: bool, is_large_file: bool = False) -> Item:
        """Does a request's own work, such as reading its file, without holding up the others."""
        lane = self._large_files if is_large_file else self._slow_lane
        return work() if is_short else await asyncio.get_running_loop().run_in_executor(lane, work)

    async def translate(self, way: Way, units: Sequence[Unit], is_short: bool) -> list[tuple[Passage, list[Outcome]]]:
        """Gives each unit in its parts, with what became of each sentence."""
        core, passages, outcomes = way.translator.core(), list[Passage](), list[Outcome]()
        for some in _in_parts(units, len):
            passages += await self.run(lambda: list(map(core.prepare, some)), is_short)  # noqa: B023
        sentences = [sentence for passage in passages for sentence in passage.sentences]
        for part in _in_parts(sentences, lambda sentence: len(sentence.unit) * way.wanted.n_best):
            outcomes += await self._submit(_Part(way, part, is_short, asyncio.get_running_loop().create_future()))
        remaining = iter(outcomes)
        return [(passage, [next(remaining) for _ in passage.sentences]) for passage in passages]

    async def _submit(self, part: _Part) -> list[Outcome]:
        self._unanswered += 1
        with self._arrival:
            self._waiting.append(part)
            self._arrival.notify_all()
        try:
            return await part.future
        finally:
            self._unanswered -= 1

    def _next_batch(self, takes_long: bool) -> list[_Part]:
        """It is empty if the clients of its parts have gone."""
        with self._arrival:
            first = self._arrival.wait_for(
                lambda: next((own for own in self._waiting if takes_long or own.is_short), None)
            )
            batch, others, size = list[_Part](), [], 0
            most = max(1, -(-self._unanswered // _THREADS))  # so that every thread has work
            while self._waiting and size < _PART_CHARACTERS and len(batch) < most:
                part = self._waiting.popleft()
                if first and (part.way, part.is_short) != (first.way, first.is_short):
                    others.append(part)
                elif not part.future.done():
                    batch.append(part)
                    size += part.size
            self._waiting.extendleft(reversed(others))
            return batch

    def _work(self, takes_long: bool) -> None:
        while True:
            if batch := self._next_batch(takes_long):
                # A small batch that is spread over all cores wastes them, which matters only if others want them.
                SHARED_BY.set(_THREADS if self._unanswered > 1 and batch[0].is_short else 1)
                batch[0].future.get_loop().call_soon_threadsafe(_settle, batch, _translated(batch))
