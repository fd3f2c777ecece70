"""Translates together the texts that arrive together. Nothing waits for company: a batch is what came meanwhile."""

import asyncio
import threading
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from ..machine.processors import SHARED_BY
from ..text.inline import Unit
from ..text.results import Outcome, Wanted
from ..translator import Translator

# While one thread is in the engine, the other prepares text.
_THREADS = 2
# A long request goes in parts, so that short ones get their turns.
_PART_CHARACTERS, _BATCH_CHARACTERS = 8000, 32_000


class Way(NamedTuple):
    """Only texts that go the same way can share a batch."""

    translator: Translator
    wanted: Wanted


class _Part(NamedTuple):
    way: Way
    units: Sequence[Unit]
    size: int
    future: asyncio.Future


def _translated(parts: list[_Part]) -> list[list[Outcome] | Exception]:
    translator, wanted = parts[0].way
    units = [unit for part in parts for unit in part.units]
    try:
        results = iter(list(translator.translate_units(units, wanted)))
    except Exception as error:  # each is tried alone, so that only the one at fault fails
        return [_translated([part])[0] for part in parts] if parts[1:] else [error]
    return [[next(results) for _ in part.units] for part in parts]


def _settle(parts: list[_Part], outcomes: list[list[Outcome] | Exception]) -> None:
    for part, outcome in zip(parts, outcomes, strict=True):
        if not part.future.done():
            part.future.set_exception(outcome) if isinstance(outcome, Exception) else part.future.set_result(outcome)


class Batcher:
    def __init__(self) -> None:
        self._waiting, self._arrival = deque[_Part](), threading.Condition()
        self._unanswered = 0
        for _ in range(_THREADS):
            threading.Thread(target=self._work, daemon=True).start()

    async def translate(self, way: Way, units: Sequence[Unit]) -> list[Outcome]:
        results: list[Outcome] = []
        while (end := len(results)) < len(units):
            size = 0
            while end < len(units) and size < _PART_CHARACTERS:
                size, end = size + len(units[end]) + 1, end + 1
            part = _Part(way, units[len(results) : end], size, asyncio.get_running_loop().create_future())
            self._unanswered += 1
            with self._arrival:
                self._waiting.append(part)
                self._arrival.notify()
            try:
                results += await part.future
            finally:
                self._unanswered -= 1
        return results

    def _next_batch(self) -> list[_Part]:
        with self._arrival:
            self._arrival.wait_for(lambda: self._waiting)
            batch, others, size, way = list[_Part](), [], 0, self._waiting[0].way
            most = max(1, -(-self._unanswered // _THREADS))  # so that every thread has work
            while self._waiting and size < _BATCH_CHARACTERS and len(batch) < most:
                if (part := self._waiting.popleft()).way == way and not (batch and part.size > _BATCH_CHARACTERS):
                    batch.append(part)
                    size += part.size
                else:
                    others.append(part)
            self._waiting.extendleft(reversed(others))
            return batch

    def _work(self) -> None:
        while True:
            batch = self._next_batch()
            # A small batch that is spread over all cores wastes them, which matters only if others want them.
            SHARED_BY.set(_THREADS if self._unanswered > 1 else 1)
            batch[0].future.get_loop().call_soon_threadsafe(_settle, batch, _translated(batch))
