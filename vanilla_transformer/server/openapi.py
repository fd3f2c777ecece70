"""Describes the endpoints in OpenAPI, and as a page that needs nothing from elsewhere."""

import html
import re
from collections.abc import Awaitable, Callable, Sequence
from importlib.metadata import version
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from .schemas import FileRequest, Refusal

_REFUSALS = {
    "400": "A mistake in the request, or a broken file.",
    "403": "The API key is missing or wrong, or the request comes from another site's page.",
    "408": "The body stopped coming.",
    "413": "The request is too large.",
    "429": "The queue is full.",
    "503": "The server is stopping.",
}
_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>API</title><link rel="icon" href="data:,"><style>:root{color-scheme:light dark}
body{font:16px/1.5 system-ui;max-width:46rem;margin:2rem auto;padding:0 1rem}
td{padding:.1rem 1rem .1rem 0;vertical-align:top}h2{font-family:monospace;margin-top:2rem}</style>
<h1>API</h1><p>It is LibreTranslate's. <a href="openapi.json">openapi.json</a> describes it for programs."""


class Endpoint(NamedTuple):
    """`takes` and `gives` are types. One that takes something is for POST."""

    path: str
    answer: Callable[..., Awaitable[Any]]
    takes: Any = None
    gives: Any = None


def specification(endpoints: Sequence[Endpoint]) -> dict[str, Any]:
    components: dict[str, Any] = {}

    def content(kind: Any, *media: str) -> dict[str, Any]:
        schema = TypeAdapter(kind).json_schema(ref_template="#/components/schemas/{model}")
        components.update(schema.pop("$defs", {}))
        return {"content": {name: {"schema": schema} for name in media or ["application/json"]}}

    paths = {}
    for path, answer, takes, gives in endpoints:
        responses = {"200": {"description": "Done.", **(content(gives) if gives else {})}}
        operation: dict[str, Any] = {"summary": answer.__doc__, "responses": responses}
        operation["parameters"] = [
            {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
            for name in re.findall(r"\{(\w+)\}", path)
        ]
        if takes:
            media = (
                ["multipart/form-data"]
                if takes is FileRequest
                else ["application/json", "application/x-www-form-urlencoded"]
            )
            operation["requestBody"] = content(takes, *media)
            responses |= {status: {"description": text, **content(Refusal)} for status, text in _REFUSALS.items()}
        paths[path] = {"post" if takes else "get": operation}
    info = {"title": "vanilla-transformer", "version": version("vanilla-transformer")}
    return {"openapi": "3.1.0", "info": info, "paths": paths, "components": {"schemas": components}}


def reference_page(described: dict[str, Any]) -> str:
    def table(title: str, rows: dict[str, Any]) -> str:
        cells = (f"<tr><td><code>{name}</code><td>{html.escape(own['description'])}" for name, own in rows.items())
        return f"<h3>{title}</h3><table>{''.join(cells)}</table>" * bool(rows)

    def fields(body: dict[str, Any]) -> dict[str, Any]:
        schema = next(iter(body.get("content", {"": {"schema": {}}}).values()))["schema"]
        name = schema.get("items", {}).get("$ref", "").rpartition("/")[2]
        return described["components"]["schemas"].get(name, schema).get("properties", {})

    parts = [_HEAD]
    for path, operations in described["paths"].items():
        for method, operation in operations.items():
            refusals = {status: own for status, own in operation["responses"].items() if status != "200"}
            parts += [f"<h2>{method.upper()} {path}</h2><p>{html.escape(operation['summary'])}"]
            parts += [table("Takes", fields(operation.get("requestBody", {})))]
            parts += [table("Gives", fields(operation["responses"]["200"])), table("Refuses with", refusals)]
    return "\n".join(parts)
