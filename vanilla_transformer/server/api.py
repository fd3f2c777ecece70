"""What each endpoint does."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from ..documents.formats import ENDINGS, UNREAD, WAY_FORWARD, ending_of, format_of
from ..documents.opening import open_document
from ..errors import UserError
from ..io.directions import Direction
from ..text.inline import Unit
from ..text.results import Outcome, Wanted, as_result, joined
from ..text.segment import Kept, Passage
from .batching import SHORT, Batcher, Way
from .details import details_of
from .directions import Directions
from .downloads import Downloads
from .schemas import Detection, DetectRequest, Directed, FileRequest, TranslateRequest

MAX_CHARACTERS = 100_000
_FILE_ENDINGS = [ending for endings in ENDINGS.values() for ending in endings]
_BEST_ALONE = Wanted()
Row = dict[str, object]  # what the reply says about one text


class Api:
    """The docstrings of the endpoints are their description in OpenAPI."""

    def __init__(self, directions: Directions, key: str | None) -> None:
        self.directions, self.key, self.downloads, self._batcher = directions, key, Downloads(), Batcher()

    async def _sources(self, asked: Directed, texts: Sequence[str], is_short: bool) -> tuple[list[Detection], str]:
        """Gives the language of each text, and the target as the server names it."""
        found = self.directions.find(asked.source, asked.target)
        if asked.source != "auto":
            return [Detection(language=found[0][0], confidence=100)] * len(texts), found[0][1]
        return await self._batcher.run(lambda: self.directions.choose(texts, found), is_short), found[0][1]

    async def _translated(
        self, direction: Direction, units: Sequence[Unit], wanted: Wanted, is_short: bool
    ) -> list[tuple[Passage, list[Outcome]]]:
        if translator := self.directions.translators.get(direction):
            return await self._batcher.translate(Way(translator, wanted), units, is_short)
        return [(Passage([Kept(unit, unit)]), []) for unit in units]  # they are in the target language

    async def _document(
        self, name: str, data: bytes, format: str, asked: Directed, is_short: bool
    ) -> tuple[bytes, list[str], Detection]:
        run, found = self._batcher.run, self.directions.find(asked.source, asked.target)
        languages = None if found[1:] else found[0][0], found[0][1]
        is_large = len(data) > MAX_CHARACTERS
        document = await run(lambda: open_document(name, data, format, languages), is_short, is_large)
        sample = " ".join(unit.text[:SHORT] for unit in document.units[:100])
        (source,), target = await self._sources(asked, [sample], is_short)
        translated = await self._translated((source.language, target), document.units, _BEST_ALONE, is_short)
        outcomes = (joined(*own, target, _BEST_ALONE) for own in translated)
        return await run(lambda: document.written(outcomes), is_short, is_large), document.warnings, source

    async def translate(self, asked: TranslateRequest, request: Request) -> Row:
        """Translates text or HTML."""
        texts = [asked.q] if isinstance(asked.q, str) else asked.q
        if sum(map(len, texts)) > MAX_CHARACTERS or len(texts) > MAX_CHARACTERS:
            raise HTTPException(413, f"The text is longer than the limit of {MAX_CHARACTERS:,} characters.")
        is_short = sum(len(text) + 1 for text in texts) <= SHORT
        rows = await (self._html_rows if asked.format == "html" else self._text_rows)(asked, texts, is_short)
        wanted = {
            "translatedText": True,
            "detectedLanguage": asked.source == "auto",
            "alternatives": asked.alternatives,
            "warnings": any(row["warnings"] for row in rows),
            "details": asked.details,
        }
        columns = {name: [row.get(name) for row in rows] for name, is_wanted in wanted.items() if is_wanted}
        return {name: values[0] if isinstance(asked.q, str) else values for name, values in columns.items()}

    async def _text_rows(self, asked: TranslateRequest, texts: list[str], is_short: bool) -> list[Row]:
        count = min(1 + asked.alternatives, self.directions.most_translations)
        wanted = Wanted(count, confidences=asked.details, alignment=asked.details)
        sources, target = await self._sources(asked, texts, is_short)
        by_language, translated = defaultdict(list), dict[int, tuple[Passage, list[Outcome]]]()
        for index, source in enumerate(sources):
            by_language[source.language].append(index)
        for language, indices in by_language.items():
            units = [Unit.of([texts[index]]) for index in indices]
            translated |= dict(
                zip(indices, await self._translated((language, target), units, wanted, is_short), strict=True)
            )

        def row(index: int) -> Row:
            passage, outcomes = translated[index]
            result = as_result(texts[index], joined(passage, outcomes, target, wanted), wanted)
            best, *others = result.translations
            return {
                "translatedText": best.text,
                "alternatives": [other.text for other in others],
                "detectedLanguage": sources[index].model_dump() if asked.source == "auto" else None,
                "warnings": result.warnings,
                "details": details_of(best, passage, outcomes, target, wanted).model_dump() if asked.details else None,
            }

        return await self._batcher.run(lambda: list(map(row, range(len(texts)))), is_short)

    async def _html_rows(self, asked: TranslateRequest, texts: list[str], is_short: bool) -> list[Row]:
        self.directions.find(asked.source, asked.target)
        pages = [await self._document("q", text.encode(), "html", asked, is_short) for text in texts]
        return [
            {
                "translatedText": page.decode(),
                "alternatives": [],
                "detectedLanguage": source.model_dump(),
                "warnings": warnings,
            }
            for page, warnings, source in pages
        ]

    async def detect(self, asked: DetectRequest, request: Request) -> list[Row]:
        """Tells which language a text is in, the likeliest first. In doubt, it is one of the server's."""
        text = asked.q if isinstance(asked.q, str) else " ".join(asked.q)
        first, *others = self.directions.detect(text, self.directions.languages)
        return [found.model_dump() for found in (first, *(own for own in others if own.confidence))]

    async def translate_file(self, asked: FileRequest, request: Request) -> Row:
        """Translates a document, and gives the address to fetch it from."""
        if not isinstance(asked.file, UploadFile):
            raise UserError("file must be an uploaded file, in multipart/form-data.")
        name = PurePosixPath((asked.file.filename or "").replace("\\", "/"))
        format = None if name.suffix.lower() == ".gz" else format_of(name)
        if format is None:
            kind = UNREAD.get(ending_of(name))
            advice = f"There is no reader for {kind} files. {WAY_FORWARD}. " if kind else ""
            raise UserError(f"{advice}The file's name must end in one of {', '.join(_FILE_ENDINGS)}.")
        data = await asked.file.read()
        is_short = len(data) <= SHORT and format != "docx"  # which may unzip to far more
        data, warnings, _ = await self._document(name.name, data, format, asked, is_short)
        key = self.downloads.add(data, name.suffix.lower())
        return {"translatedFileUrl": f"{request.base_url}download_file/{key}", "warnings": warnings}

    async def download_file(self, _: None, request: Request) -> Response:
        """Gives a translated file."""
        if (data := self.downloads.fetch(name := request.path_params["name"])) is None:
            raise HTTPException(404, "There is no such file, or it has expired.")
        headers = {"Content-Disposition": f'attachment; filename="{name}"', "X-Content-Type-Options": "nosniff"}
        return Response(data, headers=headers, media_type="application/octet-stream")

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
