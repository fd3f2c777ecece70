"""Makes renderings of the chosen outputs, with a second pass of the model for those that need one."""

import dataclasses
import math
from collections.abc import Sequence

from ..decoding.result import SearchResult
from ..decoding.text_search import TextSearch
from .best_variant import Choice
from .prepare.segments import Segment
from .prepare.variants import Variant
from .restore.alignment import affinity
from .restore.placement import needs_affinity, restore, without_added_stop
from .results import Rendering, TokenConfidence

Task = tuple[Segment, Variant, SearchResult]


def render_examined(search: TextSearch, task: Task, attend: bool, confidences: bool) -> Rendering:
    """The result must have been examined, if its attention or its confidences are wanted."""
    segment, variant, result = task
    tokenizer, weights, tokens = search.tokenizer, None, []
    output = without_added_stop(result.text, variant)
    if attend and result.attention is not None:
        weights = affinity(tokenizer, segment.prefix, variant.source.text, dataclasses.replace(result, text=output))
    if confidences:
        pieces = [piece.replace("▁", " ") for piece in tokenizer.convert_ids_to_tokens(result.tokens)]
        tokens = list(map(TokenConfidence, pieces, map(math.exp, result.token_log_probs or ())))
    text, links = restore(segment, variant, output, weights)
    return Rendering(text, result, links, tokens)


def _render(search: TextSearch, tasks: Sequence[Task], confidences: bool, alignment: bool) -> list[Rendering]:
    attended = [alignment or needs_affinity(segment, variant) for segment, variant, _ in tasks]
    wanted = {index: result for index, (_, _, result) in enumerate(tasks) if attended[index] or confidences}
    examined = dict(zip(wanted, search.examine(list(wanted.values()), any(attended)), strict=True))
    return [
        render_examined(search, (segment, variant, examined.get(index, result)), attended[index], confidences)
        for index, (segment, variant, result) in enumerate(tasks)
    ]


def render_choices(
    search: TextSearch, choices: dict[Segment, Choice], confidences: bool, alignment: bool
) -> dict[Segment, list[Rendering]]:
    """Best first. Of several outputs that spell the same text, the best stays."""
    tasks = [(segment, choice.variant, output) for segment, choice in choices.items() for output in choice.outputs]
    by_text: dict[Segment, dict[str, Rendering]] = {segment: {} for segment in choices}
    for (segment, _, _), rendering in zip(tasks, _render(search, tasks, confidences, alignment), strict=True):
        by_text[segment].setdefault(rendering.text, rendering)
    return {segment: list(renderings.values()) for segment, renderings in by_text.items()}
