"""Drops the pairs that would harm training, counting each reason."""

import hashlib
from collections.abc import Collection, Iterable, Iterator

from vanilla_transformer.io.pairs import Pair, Report

from ..recipes import DataSettings

OVER_LONG = "over-long"
# Added to both lengths, so that "Hi." may be "Guten Morgen zusammen."
_RATIO_SLACK = 6


def trimmed(pair: Pair) -> Pair:
    return Pair(pair.source.strip(), pair.target.strip())


def _ratio(first: int, second: int) -> float:
    return (max(first, second) + _RATIO_SLACK) / (min(first, second) + _RATIO_SLACK)


class Cleaner:
    """Remembers the pairs that it has seen, so duplicates are also found across corpora."""

    def __init__(self, cleaning: DataSettings, validation: Collection[Pair] = ()) -> None:
        self.cleaning = cleaning
        self.validation = set(validation) if cleaning.drop_validation_pairs else set()
        self.seen: set[bytes] = set()

    def clean(self, pairs: Iterable[Pair], report: Report) -> Iterator[Pair]:
        for pair in map(trimmed, pairs):
            if reason := self._fault(pair):
                report.dropped[reason] += 1
            else:
                yield pair

    def _fault(self, pair: Pair) -> str | None:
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
        if pair in self.validation:
            return "also in validation"
        if cleaning.drop_duplicates:
            fingerprint = hashlib.blake2b(source_bytes + b"\xff" + target_bytes, digest_size=12).digest()
            if fingerprint in self.seen:
                return "a duplicate"
            self.seen.add(fingerprint)
        return None
