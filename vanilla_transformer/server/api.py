"""What each endpoint does."""

import asyncio
import difflib
import secrets
import time
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import regex
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from ..documents.formats import ENDINGS, format_of
from ..documents.opening import open_document
from ..errors import UserError
from ..io.directions import Direction
from ..text.inline import Unit
from ..text.results import Outcome, Rendering, Translation, Wanted, as_result
from .batching import Batcher, Way
from .directions import Directions
from .schemas import DetectRequest, Directed, FileRequest, TranslateRequest

MAX_CHARACTERS, _MOST_WITH_ALTERNATIVES = 100_000, 5000
_KEPT_SECONDS, _KEPT_BYTES = 1800, 2**28
_FILE_ENDINGS = [ending for endings in ENDINGS.values() for ending in endings]
_NOT_LETTERS = regex.compile(r"<[^<>]*>|\W")


class _Download(NamedTuple):
    data: bytes
    expiry: float


def _word_confidences(translation: Translation) -> list[float | None]:
    """That of each word's least sure token. None for a word that the model did not write, such as a placeholder."""
    written, lowest = [""], [1.0]
    for token, confidence in translation.confidences or ():
        if token.startswith(" "):
            written, lowest = [*written, ""], [*lowest, 1.0]
        if letters := _NOT_LETTERS.sub("", token).lower():
            written[-1], lowest[-1] = written[-1] + letters, min(lowest[-1], confidence)
    words = [_NOT_LETTERS.sub("", word).lower() for word in translation.text.split()]
    found: list[float | None] = [None] * len(words)
    for ours, theirs, size in difflib.SequenceMatcher(None, words, written, autojunk=False).get_matching_blocks():
        found[ours : ours + size] = [round(confidence, 3) for confidence in lowest[theirs : theirs + size]]
    return found


class Api:
    """The docstrings of the endpoints are their description in OpenAPI."""

    def __init__(self, directions: Directions, key: str | None) -> None:
        self.directions, self.key, self._batcher = directions, key, Batcher()
        self._downloads: dict[str, _Download] = {}

    async def _direction(self, asked: Directed, text: str) -> tuple[Direction, dict[str, Any] | None]:
        found = self.directions.find(asked.source, asked.target)
        if asked.source != "auto":
            return found[0], None
        language, confidence = await asyncio.to_thread(self.directions.choose, text, found)
        return (language, found[0][1]), {"language": language, "confidence": confidence}

    async def _outcomes(self, direction: Direction, units: Sequence[Unit], wanted: Wanted) -> list[Outcome]:
        if translator := self.directions.translators.get(direction):
            return await self._batcher.translate(Way(translator, wanted), units)
        return [Outcome([Rendering(unit)], []) for unit in units]  # they are in the target language

    async def _document(self, name: str, data: bytes, format: str, asked: Directed) -> tuple[bytes, list[str], Any]:
        found = self.directions.find(asked.source, asked.target)
        languages = None if found[1:] else found[0][0], found[0][1]
        document = await asyncio.to_thread(open_document, name, data, format, languages)
        direction, detected = await self._direction(asked, " ".join(map(str, document.units[:100])))
        written = await asyncio.to_thread(document.written, await self._outcomes(direction, document.units, Wanted()))
        return written, document.warnings, detected

    async def translate(self, asked: TranslateRequest, request: Request) -> dict[str, Any]:
        """Translates text or HTML."""
        texts = [asked.q] if isinstance(asked.q, str) else asked.q
        is_costly = asked.format == "text" and (asked.alternatives or asked.details)
        if sum(map(len, texts)) > (limit := _MOST_WITH_ALTERNATIVES if is_costly else MAX_CHARACTERS):
            case = " with alternatives or details" * bool(is_costly)
            raise HTTPException(413, f"The text is longer than the limit of {limit:,} characters{case}.")
        rows = await (self._html_rows if asked.format == "html" else self._text_rows)(asked, texts)
        wanted = {
            "translatedText": True,
            "detectedLanguage": asked.source == "auto",
            "alternatives": asked.alternatives,
        }
        wanted |= {"warnings": any(row["warnings"] for row in rows), "details": asked.details}
        columns = {name: [row.get(name) for row in rows] for name, is_wanted in wanted.items() if is_wanted}
        return {name: values[0] for name, values in columns.items()} if isinstance(asked.q, str) else columns

    async def _text_rows(self, asked: TranslateRequest, texts: list[str]) -> list[dict[str, Any]]:
        direction, detected = await self._direction(asked, " ".join(texts))
        rows, count = [], min(1 + asked.alternatives, self.directions.most_translations)
        wanted = Wanted(count, confidences=asked.details, alignment=asked.details)
        outcomes = await self._outcomes(direction, [Unit.of([text]) for text in texts], wanted)
        for text, outcome in zip(texts, outcomes, strict=True):
            result = as_result(text, outcome, wanted)
            best, *others = result.translations
            row: dict[str, Any] = {"translatedText": best.text, "alternatives": [other.text for other in others]}
            if asked.details:
                row["details"] = {"alignment": best.alignment or [], "confidences": _word_confidences(best)}
            rows.append(row | {"detectedLanguage": detected, "warnings": result.warnings})
        return rows

    async def _html_rows(self, asked: TranslateRequest, texts: list[str]) -> list[dict[str, Any]]:
        self.directions.find(asked.source, asked.target)
        pages = await asyncio.gather(*(self._document("q", text.encode(), "html", asked) for text in texts))
        return [
            {"translatedText": page.decode(), "alternatives": [], "detectedLanguage": detected, "warnings": warnings}
            for page, warnings, detected in pages
        ]

    async def detect(self, asked: DetectRequest, request: Request) -> list[dict[str, Any]]:
        """Tells which of the server's languages a text is in, the likeliest first."""
        found = await asyncio.to_thread(self.directions.detect, asked.q, self.directions.languages)
        return [{"language": own, "confidence": confidence} for own, confidence in found if confidence] or [
            {"language": found[0][0], "confidence": 0.0}
        ]

    async def translate_file(self, asked: FileRequest, request: Request) -> dict[str, Any]:
        """Translates a document, and gives the address to fetch it from."""
        if not isinstance(asked.file, UploadFile):
            raise UserError("file must be an uploaded file, in multipart/form-data.")
        name = PurePosixPath((asked.file.filename or "").replace("\\", "/"))
        if (format := format_of(name)) is None:
            raise UserError(f"The file's name must end in one of {', '.join(_FILE_ENDINGS)}.")
        data, warnings, _ = await self._document(name.name, await asked.file.read(), format, asked)
        self._forget_downloads(len(data))
        self._downloads[key := secrets.token_hex(16) + name.suffix.lower()] = _Download(
            data, time.monotonic() + _KEPT_SECONDS
        )
        return {"translatedFileUrl": f"{request.base_url}download_file/{key}", "warnings": warnings}

    def _forget_downloads(self, needed: int) -> None:
        size = needed + sum(len(download.data) for download in self._downloads.values())
        for key, download in list(self._downloads.items()):  # the oldest first
            if size > _KEPT_BYTES or download.expiry < time.monotonic():
                size -= len(self._downloads.pop(key).data)

    async def download_file(self, _: None, request: Request) -> Response:
        """Gives a translated file."""
        self._forget_downloads(0)
        if (download := self._downloads.get(name := request.path_params["name"])) is None:
            raise HTTPException(404, "There is no such file, or it has expired.")
        headers = {"Content-Disposition": f'attachment; filename="{name}"', "X-Content-Type-Options": "nosniff"}
        return Response(download.data, headers=headers, media_type="application/octet-stream")

    async def languages(self, *_: Any) -> list[dict[str, Any]]:
        """Lists the languages, each with those that it can be translated into."""
        served = self.directions
        return [
            {"code": own, "name": served.name_of(own), "targets": served.targets_of(own)} for own in served.languages
        ]

    async def settings(self, *_: Any) -> dict[str, Any]:
        """Tells a client whether it needs a key, the limit on text, and the endings of the files that it may send."""
        first = ({"code": own, "name": self.directions.name_of(own)} for own in next(iter(self.directions.translators)))
        return {
            **dict.fromkeys(("apiKeys", "keyRequired"), self.key is not None),
            "charLimit": MAX_CHARACTERS,
            "filesTranslation": True,
            "frontendTimeout": 300,
            "language": dict(zip(("source", "target"), first, strict=True)),
            "suggestions": False,
            "supportedFilesFormat": _FILE_ENDINGS,
        }

    async def health(self, *_: Any) -> dict[str, str]:
        """Tells that the server is up."""
        return {"status": "ok"}
