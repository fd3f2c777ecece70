"""Drops the pairs that would harm training, counting each reason."""

import hashlib
import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import IO

from vanilla_transformer.io.pairs import Pair, Report

from ..settings.recipes import DataSettings
from .overlap import normalised

OVER_LONG = "over-long"
# Added to both lengths, so that "Hi." may be "Guten Morgen zusammen."
_RATIO_SLACK = 6


def trimmed(pair: Pair) -> Pair:
    return Pair(pair.source.strip(), pair.target.strip())


def _ratio(first: int, second: int) -> float:
    return (max(first, second) + _RATIO_SLACK) / (min(first, second) + _RATIO_SLACK)


class PairSet:
    """With `is_loose`, a pair is in it whatever its spacing, punctuation, case and normal form."""

    def __init__(self, pairs: Iterable[Pair], is_loose: bool) -> None:
        self._key = normalised if is_loose else str
        self._targets: dict[str, set[str]] = {}
        for source, target in pairs:
            self._targets.setdefault(self._key(source), set()).add(self._key(target))

    def __contains__(self, pair: Pair) -> bool:
        targets = self._targets and self._targets.get(self._key(pair.source))
        return bool(targets and self._key(pair.target) in targets)


def json_line(record: Mapping[str, object]) -> bytes:
    return json.dumps(record, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"


class Rejects:
    """Writes each dropped pair as a line of JSON, with its reason and its number in its corpus."""

    def __init__(self, stream: IO[bytes] | None = None, languages: Sequence[str] = (), corpus: str | int = "") -> None:
        self._stream, self._languages, self._corpus = stream, languages, corpus

    def add(self, pair: Pair, reason: str, report: Report, number: int | None = None) -> None:
        report.dropped[reason] += 1
        if self._stream:
            translation = dict(zip(self._languages, pair, strict=True))
            record = {"corpus": self._corpus, "number": number, "reason": reason, "translation": translation}
            self._stream.write(json_line(record))


COUNTED_ONLY = Rejects()


class Cleaner:
    """Remembers the pairs that it has seen, so duplicates are also found across corpora."""

    def __init__(self, cleaning: DataSettings, validation: Collection[Pair] = ()) -> None:
        self.cleaning = cleaning
        self.validation = PairSet(validation if cleaning.drop_validation_pairs else (), cleaning.drop_noise)
        self.seen: set[bytes] = set()

    def clean(
        self, pairs: Iterable[Pair], report: Report, noise: Iterable[str | None] = (), rejects: Rejects = COUNTED_ONLY
    ) -> Iterator[Pair]:
        """`noise` has, for each pair, any reason to drop it that only the whole corpus shows."""
        reasons = iter(noise)
        for number, pair in enumerate(map(trimmed, pairs), 1):
            if reason := self._fault(pair, next(reasons, None)):
                rejects.add(pair, reason, report, number)
            else:
                yield pair

    def _fault(self, pair: Pair, noise: str | None) -> str | None:
        cleaning, (source, target) = self.cleaning, pair
        if cleaning.drop_empty and not (source and target):
            return "an empty side"
        # Every space starts a token, so this is certain without a tokenizer; the exact count follows later.
        if 0 < cleaning.max_length <= max(source.count(" "), target.count(" ")) + 1:
            return OVER_LONG
        source_bytes, target_bytes = source.encode(), target.encode()
        # Characters misjudge Chinese and bytes misjudge Tamil, so both must object.
        limit = cleaning.max_length_ratio
        if 0 < limit < _ratio(len(source), len(target)) and limit < _ratio(len(source_bytes), len(target_bytes)):
            return "a wild length ratio"
        if noise:
            return noise
        if pair in self.validation:
            return "also in validation"
        if cleaning.drop_duplicates:
            fingerprint = hashlib.blake2b(source_bytes + b"\xff" + target_bytes, digest_size=12).digest()
            if fingerprint in self.seen:
                return "a duplicate"
            self.seen.add(fingerprint)
        return None
