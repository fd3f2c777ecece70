"""Notices a corpus whose two sides have each other's names."""

import functools
from collections.abc import Sequence

import regex

from vanilla_transformer.io.directions import Direction
from vanilla_transformer.io.languages import base_language, script_of
from vanilla_transformer.io.pairs import Pair

_TEXTS, _PAIRS_IN_TEXT = 20, 10
_SURE = 0.9  # the share of texts
_AS_UNICODE = {"Hans": "Hani", "Hant": "Hani", "Jpan": "Hira", "Kore": "Hang"}


def _by_script(text: str, languages: Direction) -> str | None:
    scripts = [script_of(language) or "Zzzz" for language in languages]
    counts = [len(regex.findall(rf"\p{{sc={_AS_UNICODE.get(script, script)}}}", text)) for script in scripts]
    return None if "Zzzz" in scripts or counts[0] == counts[1] else languages[counts[1] > counts[0]]


@functools.lru_cache(maxsize=4 * _TEXTS)
def _identified(text: str) -> str:
    import py3langid

    return py3langid.classify(text)[0]


def _is_in(text: str, language: str, other: str) -> bool:
    by_script = _by_script(text, (language, other))
    return by_script == language if by_script else _identified(text) == base_language(language) != base_language(other)


def is_swapped(sample: Sequence[Pair], languages: Direction) -> bool:
    """One side that is in the other's language is enough, since an identifier may know only one of the two."""

    def share(side: int, language: int) -> float:
        groups = (sample[start : start + _PAIRS_IN_TEXT] for start in range(0, _TEXTS * _PAIRS_IN_TEXT, _PAIRS_IN_TEXT))
        texts = [" ".join(pair[side] for pair in group) for group in groups]
        return sum(_is_in(text, languages[language], languages[1 - language]) for text in texts) / _TEXTS

    is_any_right = max(share(0, 0), share(1, 1)) > 1 - _SURE
    return not is_any_right and max(share(0, 1), share(1, 0)) >= _SURE
