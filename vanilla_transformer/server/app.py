"""The routes, and all that a request passes on its way to one: limits, parsing, the key and the queue."""

import hmac
import json
import logging
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.datastructures import ImmutableMultiDict, QueryParams
from starlette.exceptions import HTTPException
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
        message = await request.receive()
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


class _Gate:
    def __init__(self, key: str | None) -> None:
        self.key, self.load = key, 0

    def handler(self, endpoint: Endpoint) -> Handler:
        async def handle(request: Request) -> Response:
            try:
                reply = await (self._admit(endpoint, request) if endpoint.takes else endpoint.answer(None, request))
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

    async def _admit(self, endpoint: Endpoint, request: Request) -> Any:
        request = _limited(request, MAX_FILE_BYTES if endpoint.takes is schemas.FileRequest else MAX_TEXT_BYTES)
        try:
            fields = await _fields(request)
            given = str(fields.get("api_key", "")).encode(errors="replace")
            if self.key is not None and not hmac.compare_digest(given, self.key.encode(errors="replace")):
                raise HTTPException(403, "Invalid API key." if given else "This server needs an API key, as api_key.")
            if self.load >= _QUEUE_SIZE:
                raise HTTPException(429, "The server's queue is full; try again shortly.", {"Retry-After": "1"})
            weight = min(max(int(request.headers.get("content-length", MAX_CHARACTERS)), _LEAST_WEIGHT), MAX_CHARACTERS)
            self.load += weight
            try:
                return await endpoint.answer(endpoint.takes.model_validate(fields), request)
            finally:
                self.load -= weight
        finally:
            await request.close()


def _always(response: Response) -> Handler:
    async def handle(request: Request) -> Response:
        return response

    return handle


def application(api: Api) -> Starlette:
    endpoints = [
        Endpoint("/translate", api.translate, schemas.TranslateRequest, schemas.TranslateReply),
        Endpoint("/translate_file", api.translate_file, schemas.FileRequest, schemas.FileReply),
        Endpoint("/download_file/{name}", api.download_file),
        Endpoint("/detect", api.detect, schemas.DetectRequest, list[schemas.Detection]),
        Endpoint("/languages", api.languages, None, list[schemas.Language]),
        Endpoint("/frontend/settings", api.settings, None, dict),
        Endpoint("/health", api.health, None, schemas.Health),
    ]
    gate, described = _Gate(api.key), specification(endpoints)
    routes = [
        Route(own.path, gate.handler(own), methods=["POST"] if own.takes else ["GET", "POST"]) for own in endpoints
    ]
    pages = {"/": Path(__file__).with_name("page.html").read_text("utf-8"), "/docs": reference_page(described)}
    routes += [
        Route(path, _always(HTMLResponse(page, headers=_NOTHING_FROM_ELSEWHERE))) for path, page in pages.items()
    ]
    routes += [Route(path, _always(_json(described))) for path in ("/openapi.json", "/spec")]
    return Starlette(routes=routes, exception_handlers={HTTPException: _refusal})
