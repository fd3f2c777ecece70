"""Scores translations that a user supplies."""

from collections.abc import Sequence

from ..errors import UserError
from ..search import Hypothesis, length_penalty
from .readings import Reading
from .rendering import render_examined
from .results import Translation, join
from .searcher import Output, Searcher
from .segments import Plan, Segment
from .spelling import Spelling
from .teacher_forcing import examine
from .traced import Traced


def score_pairs(
    searcher: Searcher, spelling: Spelling, sources: Sequence[str], translations: Sequence[str], alignment: bool
) -> list[Translation]:
    """Each pair is one segment, as in training: nothing is split or shielded."""
    if wrong := [text for text in (*sources, *translations) if not isinstance(text, str)]:
        raise TypeError(f"score takes text, not {type(wrong[0]).__name__}.")
    readings = [Reading(spelling.readable(Traced.of(source))) for source in sources]
    source_ids = searcher.encode([reading.source.text.strip() for reading in readings])
    target_ids = searcher.encode([text.strip() for text in translations], "text_target")
    for source, *sides in zip(sources, source_ids, target_ids, strict=True):
        if (length := max(map(len, sides))) > searcher.ceiling:
            raise UserError(
                f"The pair that starts {source[:40]!r} has {length:,} tokens, and the limit for scoring is "
                f"{searcher.ceiling:,}; split it into sentences."
            )
    alpha, scored = searcher.request().alpha, []
    examined = examine(searcher.model, source_ids, target_ids, searcher.forced_settings(), attend=alignment)
    for index, (source, text, tokens) in enumerate(zip(sources, translations, target_ids, strict=True)):
        total = sum(examined[index].log_probs)
        segment = Segment(source)
        output = Output(text, Hypothesis(tokens, total, total / length_penalty(len(tokens), alpha)), source_ids[index])
        rendering = render_examined(searcher, (segment, readings[index], output), examined[index], alignment, True)
        scored.append(join(source, Plan([(0, segment)]), [rendering], False, confidences=True, alignment=alignment))
    return scored
