"""Makes renderings of the chosen outputs, with a second pass of the model for those that need one."""

import math
from collections.abc import Sequence

from ..decoding.searcher import Examined, Output, Searcher
from .best_variant import Choice
from .prepare.segments import Segment
from .prepare.variants import Variant
from .restore.alignment import affinity
from .restore.placement import needs_affinity, restore, without_added_stop
from .results import Rendering, TokenConfidence

Task = tuple[Segment, Variant, Output]


def render_examined(
    searcher: Searcher, task: Task, examined: Examined | None, attend: bool, confidences: bool
) -> Rendering:
    segment, variant, (output, hypothesis, _) = task
    tokenizer, weights, tokens = searcher.tokenizer, None, []
    output = without_added_stop(output, variant)
    if examined and attend and examined.attention is not None:
        shown = task[2]._replace(text=output)
        weights = affinity(tokenizer, segment.prefix, variant.source.text, shown, examined.attention)
    if examined and confidences:
        pieces = [piece.replace("▁", " ") for piece in tokenizer.convert_ids_to_tokens(hypothesis.tokens)]
        tokens = list(map(TokenConfidence, pieces, map(math.exp, examined.log_probs)))
    text, links = restore(segment, variant, output, weights)
    return Rendering(text, hypothesis, links, tokens)


def _render(searcher: Searcher, tasks: Sequence[Task], confidences: bool, alignment: bool) -> list[Rendering]:
    attended = [alignment or needs_affinity(segment, variant) for segment, variant, _ in tasks]
    outputs = {index: output for index, (_, _, output) in enumerate(tasks) if attended[index] or confidences}
    found = searcher.examine_outputs(list(outputs.values()), any(attended))
    examined = dict(zip(outputs, found, strict=True))
    return [render_examined(searcher, task, examined.get(i), attended[i], confidences) for i, task in enumerate(tasks)]


def render_choices(
    searcher: Searcher, choices: dict[Segment, Choice], confidences: bool, alignment: bool
) -> dict[Segment, list[Rendering]]:
    """Best first. Of several outputs that spell the same text, the best stays."""
    tasks = [(segment, choice.variant, output) for segment, choice in choices.items() for output in choice.outputs]
    by_text: dict[Segment, dict[str, Rendering]] = {segment: {} for segment in choices}
    for (segment, _, _), rendering in zip(tasks, _render(searcher, tasks, confidences, alignment), strict=True):
        by_text[segment].setdefault(rendering.text, rendering)
    return {segment: list(renderings.values()) for segment, renderings in by_text.items()}
