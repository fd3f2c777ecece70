"""The directions that a model translates in. With several target languages, a tag before the source asks for one."""

from collections.abc import Sequence
from typing import Any

from ..errors import UserError
from .languages import best_matches

Direction = tuple[str, str]
ANY_LANGUAGE = "mul"  # ISO 639's code for several


def name_of(direction: Sequence[str | None]) -> str:
    return ":".join(language or "?" for language in direction)


def directions_of(config: Any) -> list[Direction]:
    """A model that does not know its languages has one direction, of None."""
    return [(source, target) for source, target in config.directions or [(config.source_lang, config.target_lang)]]


def tags_for(directions: Sequence[Direction]) -> dict[str, str]:
    """By target language, in the form of the multilingual OPUS-MT models."""
    tags = {target: f">>{target}<<" for _, target in directions}
    return tags if len(tags) > 1 else {}


def narrowed(directions: Sequence[Direction], source_lang: str | None, target_lang: str | None) -> list[Direction]:
    """Those that fit the languages given best. Any language fits a side that is unknown or `ANY_LANGUAGE`."""
    found = list(directions)
    for side, language in enumerate((source_lang, target_lang)):
        labels = [direction[side] for direction in found]
        if language and not {None, ANY_LANGUAGE} & set(labels):
            found = [found[index] for index in best_matches(labels, language)]
    return found


def matching(config: Any, source_lang: str | None, target_lang: str | None) -> list[Direction]:
    """The model's directions that fit the languages given; there must be one. `config.target_lang` is the default."""
    known = directions_of(config)
    found = narrowed(known, source_lang, target_lang or (config.target_lang if config.directions else None))
    if not found:
        asked = f" from {source_lang!r}" * bool(source_lang) + f" into {target_lang!r}" * bool(target_lang)
        raise UserError(f"This model does not translate{asked}; it has {', '.join(map(name_of, known))}.")
    return found


def require_one(directions: Sequence[Direction], side: int) -> None:
    if len({direction[side] for direction in directions}) > 1:
        name, listed = ("source", "target")[side], ", ".join(map(name_of, directions))
        raise UserError(f"This model translates {listed}; choose one with --{name}-lang, or {name}_lang in Python.")


def corpus_direction(config: Any, source_lang: str | None, target_lang: str | None) -> tuple[Any, Any]:
    """The languages to read from a corpus. With one direction, those given only say how the corpus names them."""
    found = matching(config, source_lang, target_lang) if config.directions else directions_of(config)
    for side in (1, 0):
        require_one(found, side)
    return source_lang or found[0][0], target_lang or found[0][1]
