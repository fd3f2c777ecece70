"""Starts the server, and stops it once all that it has accepted is answered."""

import gc
import ipaddress
import signal
import socket
import sys
from collections.abc import Callable, Sequence

import py3langid  # noqa: F401  # it is used later, and must not be missed only then
import python_multipart  # noqa: F401
import uvicorn

from ..errors import UserError
from ..io.directions import name_of
from ..translator import Translator
from .api import Api
from .app import application
from .directions import Directions

_BACKLOG = 2048


def _listening(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UserError(f"Cannot listen on {host}, port {port}: {error.strerror}. See --host and --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run(names: Sequence[str], load: Callable[[str], Translator], host: str, port: int, api_key: str | None) -> None:
    directions = Directions([(name, load(name)) for name in names])
    # An access log would have the text of clients that put it in the address.
    config = uvicorn.Config(
        application(Api(directions, api_key)), access_log=False, log_level="warning", lifespan="off", backlog=_BACKLOG
    )
    with _listening(host, port) as listener:
        address, port = listener.getsockname()[:2]
        if api_key is None and not ipaddress.ip_address(address).is_loopback:
            print("Warning: anyone who can reach this machine can use the server; see --api-key.", file=sys.stderr)
        server, shown = uvicorn.Server(config), f"[{host}]" if ":" in host else host
        for number in (signal.SIGINT, signal.SIGTERM):  # uvicorn raises them again when it has finished
            signal.signal(number, server.handle_exit)
        gc.freeze()
        served = ", ".join(map(name_of, directions.translators))
        print(f"Serving {served} at http://{shown}:{port}", file=sys.stderr, flush=True)
        server.run([listener])
