"""Calls the library so that Ctrl-C stops it, and turns each way that it can fail into an exception."""

import array
import ctypes
import itertools
import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ..model.beam import require_finite
from . import binding
from .datastore import Datastores


def token_lists(rows: Sequence[Sequence[int]]) -> Any:
    ids = array.array("i", itertools.chain.from_iterable(rows))
    starts = itertools.accumulate((ids.itemsize * len(row) for row in rows), initial=ids.buffer_info()[0])
    lists = (binding.Tokens * len(rows))(*map(binding.Tokens, starts, map(len, rows)))
    lists.memory = ids  # type: ignore[attr-defined]
    return lists


def datastore_list(stores: Datastores, width: int) -> "ctypes.Array[binding.Datastore]":
    """It points into the arrays of the `stores`, which the caller keeps."""
    listed = (binding.Datastore * len(stores))()
    for place, store in enumerate(stores):
        if store is not None:
            count = len(store.tokens)
            wanted = [((count, width), "float32", True), ((count,), "float32", True), ((count,), "int32", True)]
            if [(own.shape, own.dtype.name, own.flags.c_contiguous) for own in store] != wanted:
                raise ValueError("The arrays of a datastore do not fit each other, or the model.")
            keys, biases, tokens = (own.ctypes.data for own in store)
            listed[place] = binding.Datastore(keys, biases, binding.Tokens(tokens, count))
    return listed


class Call:
    """One call of the library. `job` is what it works on, if anything. A brief one can do without Ctrl-C."""

    def __init__(self, job: binding.Job | None = None, is_brief: bool = False) -> None:
        self.job, self._is_brief, self._errors = job or binding.Job(), is_brief, list[BaseException]()

    def callback(self, kind: Any, function: Callable[..., Any], failure: Any = None) -> Any:
        """ctypes would only print an exception, and go on."""

        def guarded(*arguments: Any) -> Any:
            try:
                return failure if self.job.stop else function(*arguments)
            except BaseException as error:
                self._errors.append(error)
                self.job.stop = 1
                return failure

        return kind(guarded)

    def run(self, function: Any, *arguments: Any) -> None:
        message = ctypes.create_string_buffer(binding.MESSAGE_SIZE)
        status = self._interruptibly(lambda: function(message, *arguments))
        if self._errors:
            raise self._errors[0]
        if status == binding.NOT_FINITE:
            require_finite(math.nan)
        if status != binding.DONE:
            kinds = {binding.REFUSED: ValueError, binding.OUT_OF_MEMORY: MemoryError}
            raise kinds.get(status, RuntimeError)(message.value.decode())

    def _interruptibly(self, work: Callable[[], int]) -> int:
        """Python handles signals only in the main thread, and only between calls, so that thread just waits."""
        main = threading.main_thread()
        if self._is_brief or threading.current_thread() is not main or not main.is_alive():
            return work()
        with ThreadPoolExecutor(1) as pool:
            try:
                return pool.submit(work).result()
            finally:
                self.job.stop = 1
