"""Scores translations that a user supplies."""

import dataclasses
from collections.abc import Callable, Sequence

from ..decoding.result import SearchResult
from ..decoding.text_search import TextSearch
from ..model.beam import length_penalty
from .prepare.segments import Plan, Segment
from .prepare.tracked_text import TrackedText
from .prepare.variants import Variant
from .rendering import render_examined
from .results import Translation, join


def score_pairs(
    search: TextSearch,
    readable: Callable[[str], TrackedText],
    sources: Sequence[str],
    translations: Sequence[str],
    alignment: bool,
    prefix: str,
) -> list[Translation]:
    """Each pair is one segment, as in training: nothing is split or shielded."""
    if wrong := [text for text in (*sources, *translations) if not isinstance(text, str)]:
        raise TypeError(f"score takes text, not {type(wrong[0]).__name__}.")
    variants = [Variant(readable(source)) for source in sources]
    source_ids = search.encode_sources([prefix + variant.source.text.strip() for variant in variants])
    target_ids = search.encode_targets([text.strip() for text in translations])
    for source, *sides in zip(sources, source_ids, target_ids, strict=True):
        search.require_short(source, max(sides, key=len), "scoring")
    alpha, scored = search.request().alpha, []
    given = list(map(SearchResult, translations, source_ids, target_ids))
    for source, variant, examined in zip(sources, variants, search.examine(given, alignment), strict=True):
        total = sum(examined.token_log_probs or ())
        score = total / length_penalty(len(examined.tokens), alpha)
        segment = Segment(source, prefix=prefix)
        result = dataclasses.replace(examined, log_probability=total, score=score)
        rendering = render_examined(search, (segment, variant, result), alignment, confidences=True)
        scored.append(join(source, Plan([(0, segment)]), [rendering], False, confidences=True, alignment=alignment))
    return scored
