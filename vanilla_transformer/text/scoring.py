"""Scores translations that a user supplies."""

from collections.abc import Callable, Sequence

from ..decoding.searcher import Output, Searcher
from ..model.beam import Hypothesis, length_penalty
from .prepare.segments import Plan, Segment
from .prepare.tracked_text import TrackedText
from .prepare.variants import Variant
from .rendering import render_examined
from .results import Translation, join


def score_pairs(
    searcher: Searcher,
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
    source_ids = searcher.encode([prefix + variant.source.text.strip() for variant in variants])
    target_ids = searcher.encode([text.strip() for text in translations], "text_target")
    for source, *sides in zip(sources, source_ids, target_ids, strict=True):
        searcher.require_short(source, max(sides, key=len), "scoring")
    alpha, scored = searcher.request().alpha, []
    examined = searcher.examine(source_ids, target_ids, attend=alignment)
    for index, (source, text, tokens) in enumerate(zip(sources, translations, target_ids, strict=True)):
        total = sum(examined[index].log_probs)
        segment = Segment(source, prefix=prefix)
        output = Output(text, Hypothesis(tokens, total, total / length_penalty(len(tokens), alpha)), source_ids[index])
        rendering = render_examined(searcher, (segment, variants[index], output), examined[index], alignment, True)
        scored.append(join(source, Plan([(0, segment)]), [rendering], False, confidences=True, alignment=alignment))
    return scored
