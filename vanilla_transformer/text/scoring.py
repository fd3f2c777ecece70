"""Scores translations that a user supplies."""

from collections.abc import Sequence

from ..decoding.result import SearchResult
from ..model.beam import length_penalty
from .candidate import Candidate
from .core import Core
from .inline import MARK, Unit
from .prompt import Prompt
from .results import Translation, Wanted, as_translation
from .segment import Sentence
from .tracked_text import TrackedText


def readable(core: Core, text: str) -> TrackedText:
    """The text in the spelling that the model knows, with no other handling."""
    source, spelling = TrackedText.of(text), core.preparer.spelling
    return source if core.raw else spelling.normalised(spelling.with_known_letters(source))


def score_pairs(core: Core, sources: Sequence[str], translations: Sequence[str], alignment: bool) -> list[Translation]:
    """Each pair is one segment, as in training."""
    search, prefix = core.search, core.tags.usual()
    sources, translations = (
        [text.encode(errors="replace").decode() for text in side] for side in (sources, translations)
    )
    prompts = [Prompt(Sentence(Unit(one.replace(MARK, "?")), prefix), readable(core, one)) for one in sources]
    source_ids = search.encode_sources([prefix + prompt.source.text.strip() for prompt in prompts])
    target_ids = search.encode_targets([text.strip() for text in translations])
    for source, *sides in zip(sources, source_ids, target_ids, strict=True):
        search.require_short(source, max(sides, key=len), "scoring")
    results = map(SearchResult, translations, source_ids, target_ids)
    candidates = [Candidate(prompt, one, one.text, None) for prompt, one in zip(prompts, results, strict=True)]
    core.examine(candidates, alignment)

    alpha, wanted, scored = search.request().alpha, Wanted(confidences=True, alignment=alignment), []
    for source, candidate in zip(sources, candidates, strict=True):
        total = sum(candidate.token_log_probs)
        rendering = core.render(candidate, wanted)
        rendering = rendering._replace(
            log_probability=total, score=total / length_penalty(len(candidate.result.tokens), alpha)
        )
        scored.append(as_translation(source, rendering, wanted))
    return scored
