"""Starts the server, and stops it once all that it has accepted is answered and fetched."""

import gc
import ipaddress
import os
import signal
import socket
import sys
import time
from collections.abc import Callable, Sequence
from types import FrameType
from typing import NoReturn

import python_multipart  # noqa: F401  # it is used later, and must not be missed only then
import uvicorn

from ..errors import UserError
from ..io.directions import name_of
from ..translator import Translator
from .api import MAX_CHARACTERS, Api
from .app import Gate, application
from .directions import Directions

_BACKLOG = 2048
# After a signal: for jobs, for fetching their files, and for the last replies. Kubernetes kills after 30 seconds.
JOB_SECONDS, FETCH_SECONDS, _REPLY_SECONDS = 20, 5, 2
_USUAL_GC, _RARE_GC = gc.get_threshold(), 5000
_SWITCH_SECONDS = 0.0001  # for which a long job's Python may hold up a short one's


class _Server(uvicorn.Server):
    """It goes on listening while it stops, since a file's client comes back for the file."""

    def __init__(self, api: Api, gate: Gate) -> None:
        config = uvicorn.Config(
            application(api, gate),
            access_log=False,  # it would have the text of clients that put it in the address
            log_level="warning",
            lifespan="off",
            backlog=_BACKLOG,
            timeout_graceful_shutdown=_REPLY_SECONDS,
        )
        super().__init__(config)
        self._api, self._gate, self._deadline = api, gate, 0.0

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """A second signal ends the waiting."""
        self._deadline = 0 if self._gate.is_stopping else time.monotonic() + JOB_SECONDS + FETCH_SECONDS
        self._gate.is_stopping = True

    async def on_tick(self, counter: int) -> bool:
        # A full collection of garbage stops all threads, and takes long while a large file is in memory.
        gc.set_threshold(*_USUAL_GC[:2], _RARE_GC if self._gate.load >= MAX_CHARACTERS else _USUAL_GC[2])
        if self._gate.is_stopping:
            left = self._deadline - time.monotonic()
            for job in self._gate.jobs if left < FETCH_SECONDS else ():
                job.cancel()
            self.should_exit = left < 0 or (not self._gate.jobs and self._api.downloads.are_fetched())
        return await super().on_tick(counter)


def _listening(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UserError(f"Cannot listen on {host}, port {port}: {error.strerror}. See --host and --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run(
    names: Sequence[str],
    load: Callable[[str], Translator],
    host: str,
    port: int,
    api_key: str | None,
    origins: Sequence[str],
) -> NoReturn:
    directions = Directions([(name, load(name)) for name in names])
    with _listening(host, port) as listener:
        address, port = listener.getsockname()[:2]
        if api_key is None and not ipaddress.ip_address(address).is_loopback:
            print("Warning: anyone who can reach this machine can use the server; see --api-key.", file=sys.stderr)
        server, shown = _Server(Api(directions, api_key), Gate(api_key, origins)), f"[{host}]" if ":" in host else host
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)
        gc.freeze()
        sys.setswitchinterval(_SWITCH_SECONDS)
        served = ", ".join(map(name_of, directions.translators))
        print(f"Serving {served} at http://{shown}:{port}", file=sys.stderr, flush=True)
        server.run([listener])
    os._exit(0)  # without waiting for a thread that still works for a dropped job
