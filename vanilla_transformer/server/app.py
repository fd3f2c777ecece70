"""The routes, and all that a request passes on its way to one: its origin, limits, parsing, the key and the queue."""

import asyncio
import hmac
import json
import logging
from collections.abc import Awaitable, Callable, Collection
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.datastructures import ImmutableMultiDict, QueryParams
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from ..errors import UserError
from . import schemas
from .api import MAX_CHARACTERS, Api
from .openapi import Endpoint, reference_page, specification

MAX_TEXT_BYTES, MAX_FILE_BYTES = 2**21, 2**24
# A request weighs its size, within bounds: the queue holds 1,000 sentences, or 20 of the largest requests.
_QUEUE_SIZE, _LEAST_WEIGHT = 20 * MAX_CHARACTERS, 2000
_STALL_SECONDS = 10  # that a client may pause for in the middle of its body
_STOPPING = "The server is stopping; try again shortly."
_NOTHING_FROM_ELSEWHERE = {
    "Content-Security-Policy": "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "connect-src 'self'; img-src data:"
}
Handler = Callable[[Request], Awaitable[Response]]


def _json(content: Any, status: int = 200, headers: Any = None) -> Response:
    return Response(json.dumps(content), status, headers, "application/json")


async def _refusal(request: Request, error: Any) -> Response:
    return _json({"error": error.detail}, error.status_code, error.headers)


def _limited(request: Request, limit: int) -> Request:
    """A body that states no length is counted as it comes."""
    size = 0

    def require_within(size: int) -> None:
        if size > limit:
            raise HTTPException(413, f"The request is larger than the limit of {limit >> 20} MiB.")

    async def receive() -> Any:
        nonlocal size
        try:
            async with asyncio.timeout(_STALL_SECONDS):
                message = await request.receive()
        except TimeoutError:
            raise HTTPException(408, f"Nothing of the request's body came for {_STALL_SECONDS} seconds.") from None
        require_within(size := size + len(message.get("body", b"")))
        return message

    require_within(int(request.headers.get("content-length", 0)))
    return Request(request.scope, receive)


def _listed(given: ImmutableMultiDict) -> dict[str, Any]:
    """A field that is repeated is a list."""
    return {name: values if (values := given.getlist(name))[1:] else values[0] for name in given}


async def _fields(request: Request) -> dict[str, Any]:
    """Of the address, and of the body as JSON or a form."""
    fields = _listed(request.query_params) if request.scope["query_string"] else {}
    kind = request.headers.get("content-type", "").lower()
    if "multipart" in kind:
        return fields | _listed(await request.form(max_files=1, max_part_size=MAX_TEXT_BYTES))
    if "json" not in kind:  # Starlette's own parser would read what curl leaves unescaped as Latin-1
        return fields | _listed(QueryParams((await request.body()).decode()))
    try:
        body = json.loads(await request.body() or "{}")
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise UserError("The request's body is not a JSON object.")
    return fields | {name: value for name, value in body.items() if value is not None}


async def _cancel_when_gone(request: Request, job: asyncio.Task) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    job.cancel()


class Gate:
    """`origins` are the other sites whose pages may call the server."""

    def __init__(self, key: str | None, origins: Collection[str] = ()) -> None:
        self.key, self.origins = key, [origin.rstrip("/").lower() for origin in origins]
        self.load, self.is_stopping, self.jobs = 0, False, set[asyncio.Task]()

    def handler(self, endpoint: Endpoint) -> Handler:
        async def handle(request: Request) -> Response:
            try:
                self._require_own_origin(request)
                if self.is_stopping and (endpoint.takes or endpoint.path == "/health"):
                    raise HTTPException(503, _STOPPING)
                reply = await (self._admit(endpoint, request) if endpoint.takes else endpoint.answer(None, request))
            except asyncio.CancelledError:  # or its client has gone, and reads nothing
                return _json({"error": _STOPPING}, 503)
            except (HTTPException, ClientDisconnect) as error:
                return await _refusal(request, error if isinstance(error, HTTPException) else HTTPException(400))
            except ValidationError as error:
                first = error.errors()[0]
                return _json({"error": f"Invalid request: {first['loc'][0]}: {first['msg']}."}, 400)
            except (UserError, UnicodeError) as error:
                return _json({"error": str(error)}, 400)
            except Exception as error:  # its message could quote the text
                logging.getLogger("vanilla_transformer").error(
                    "%s failed with %s.", endpoint.path, type(error).__name__
                )
                return _json({"error": f"The translation failed with {type(error).__name__}."}, 500)
            return reply if isinstance(reply, Response) else _json(reply)

        return handle

    def _require_own_origin(self, request: Request) -> None:
        """A browser sends another site's form without asking first, so CORS alone would not stop the work."""
        origin = request.headers.get("origin", "").lower()
        is_own = origin.partition("://")[2] == request.headers.get("host", "").lower()
        is_own |= request.headers.get("sec-fetch-site") == "same-origin"  # a proxy may have changed the host
        if origin and not is_own and origin not in self.origins and "*" not in self.origins:
            raise HTTPException(403, f"Pages of {origin[:100]} may not call this server; see --allow-origin.")

    async def _admit(self, endpoint: Endpoint, connection: Request) -> Any:
        request = _limited(connection, MAX_FILE_BYTES if endpoint.takes is schemas.FileRequest else MAX_TEXT_BYTES)
        job = asyncio.current_task()
        assert job is not None
        self.jobs.add(job)
        try:
            fields = await _fields(request)
            given = str(fields.get("api_key", "")).encode(errors="replace")
            if self.key is not None and not hmac.compare_digest(given, self.key.encode(errors="replace")):
                raise HTTPException(403, "Invalid API key." if given else "This server needs an API key, as api_key.")
            if self.load >= _QUEUE_SIZE:
                raise HTTPException(429, "The server's queue is full; try again shortly.", {"Retry-After": "1"})
            weight = min(max(int(request.headers.get("content-length", MAX_CHARACTERS)), _LEAST_WEIGHT), MAX_CHARACTERS)
            self.load += weight
            watch = asyncio.create_task(_cancel_when_gone(connection, job))
            try:
                return await endpoint.answer(endpoint.takes.model_validate(fields), request)
            finally:
                watch.cancel()
                self.load -= weight
        finally:
            self.jobs.remove(job)
            await request.close()


def _always(response: Response) -> Handler:
    async def handle(request: Request) -> Response:
        return response

    return handle


def application(api: Api, gate: Gate) -> Starlette:
    endpoints = [
        Endpoint("/translate", api.translate, schemas.TranslateRequest, schemas.TranslateReply),
        Endpoint("/translate_file", api.translate_file, schemas.FileRequest, schemas.FileReply),
        Endpoint("/download_file/{name}", api.download_file),
        Endpoint("/detect", api.detect, schemas.DetectRequest, list[schemas.Detection]),
        Endpoint("/languages", api.languages, None, list[schemas.Language]),
        Endpoint("/frontend/settings", api.settings, None, dict),
        Endpoint("/health", api.health, None, schemas.Health),
    ]
    described = specification(endpoints)
    routes = [
        Route(own.path, gate.handler(own), methods=["POST"] if own.takes else ["GET", "POST"]) for own in endpoints
    ]
    pages = {"/": Path(__file__).with_name("page.html").read_text("utf-8"), "/docs": reference_page(described)}
    routes += [
        Route(path, _always(HTMLResponse(page, headers=_NOTHING_FROM_ELSEWHERE))) for path, page in pages.items()
    ]
    routes += [Route(path, _always(_json(described))) for path in ("/openapi.json", "/spec")]
    cors = Middleware(CORSMiddleware, allow_origins=gate.origins, allow_methods=["GET", "POST"], allow_headers=["*"])
    return Starlette(routes=routes, middleware=[cors], exception_handlers={HTTPException: _refusal})
