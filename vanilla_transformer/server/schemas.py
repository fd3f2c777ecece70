"""What clients send and get. The names are LibreTranslate's, but for `details` and `warnings`."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, WithJsonSchema

MAX_ALTERNATIVES = 10


def _or_else(default: object) -> BeforeValidator:
    """Clients send an empty field for one that they leave out, and a word in any case."""
    return BeforeValidator(lambda value: (value.lower() or default) if isinstance(value, str) else value)


class Keyed(BaseModel):
    api_key: str | None = Field(None, description="Needed if the server was started with one.")


class DetectRequest(Keyed):
    q: str | list[str] = Field(description="A text, or a list that counts as one.")


class Directed(Keyed):
    source: Annotated[str, _or_else("")] = Field(description="A code from /languages, or auto.")
    target: str = Field(description="A code from /languages.")


class TranslateRequest(Directed):
    q: str | list[str] = Field(description="A text, or a list of them. With a list, each field of the reply is one.")
    format: Annotated[Literal["text", "html"], _or_else("text")] = Field("text", description="text or html.")
    alternatives: Annotated[int, _or_else(0)] = Field(
        0, ge=0, le=MAX_ALTERNATIVES, description="How many other translations to give, for text."
    )
    details: bool = Field(False, description="Adds word links and confidences, for text.")


class FileRequest(Directed):
    file: Annotated[Any, WithJsonSchema({"type": "string", "format": "binary"})] = Field(
        description="Its ending names its format."
    )


class Detection(BaseModel):
    language: str = Field(description="Its code.")
    confidence: float = Field(description="From 0 to 100.")


class Linked(BaseModel):
    alignment: list[tuple[int, int]]
    confidences: list[float | None]


class Option(Linked):
    text: str


class MemoryMatch(BaseModel):
    source: str
    target: str
    similarity: float
    exact: bool


class Segment(BaseModel):
    """A sentence, or what stands between two. The first options of all join to give the translation."""

    source: str
    isSentence: bool
    options: list[Option]
    warnings: list[str]
    matches: list[MemoryMatch]


class Details(Linked):
    segments: list[Segment]


class TranslateReply(BaseModel):
    translatedText: str | list[str] = Field(description="The translation.")
    detectedLanguage: Detection | list[Detection] | None = Field(None, description="If the source was auto.")
    alternatives: list[str] | list[list[str]] | None = Field(None, description="If they were asked for.")
    warnings: list[str] | list[list[str]] | None = Field(None, description="If a translation is suspect.")
    details: Details | list[Details] | None = Field(
        None,
        description="alignment pairs words of the source and the translation, and confidences are the latter's. "
        "segments has the same for each sentence, with its alternatives, its warnings and its matches in a memory.",
    )


class FileReply(BaseModel):
    translatedFileUrl: str = Field(description="Where to fetch the translation, for half an hour.")
    warnings: list[str] = Field(description="Each with its line, where the format has lines.")


class Language(BaseModel):
    code: str = Field(description="Such as fr.")
    name: str = Field(description="In English.")
    targets: list[str] = Field(description="The codes that it can be translated into.")


class Health(BaseModel):
    status: Literal["ok"] = Field(description="Always ok.")


class Refusal(BaseModel):
    error: str
