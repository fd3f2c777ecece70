"""Takes units through all the steps, for one direction of one model.

prepare -> prompt -> search -> check, and repair -> restore placeholders and terms -> place spans -> join
"""

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..decoding.alignment_heads import AlignmentHead, mixed
from ..decoding.text_search import TextSearch
from ..errors import UserError
from .candidate import Candidate
from .checks.fault import Fault
from .checks.numbers import number_faults
from .checks.placeholders import placeholder_faults, restore_by_links, restore_placeholders
from .checks.shape import is_untranslated, shape_faults
from .checks.terms import missing_terms, restore_terms
from .inline import MARK, Copied, Kind, Unit
from .language_tags import LanguageTags
from .links import links_of
from .matches import NearMatches
from .notices import suspect
from .place import NoPlace, place, unplaced
from .prepare import Preparer
from .prompt import Prompt, first_stand_ins, prompt_for
from .repair import repaired, with_harmless_votes, without_misfits
from .results import Outcome, Rendering, TokenConfidence, Wanted, joined
from .segment import Kept, Part, Passage, Sentence
from .tidy import tidied
from .tracked_text import TrackedText

_SPARE_HYPOTHESES = 2  # different tokens can spell the same text
_WITH_MEMORY_AT_ONCE = 128  # sentences; the states of all their matches are in memory together


@dataclass(frozen=True)
class Core:
    search: TextSearch
    preparer: Preparer
    tags: LanguageTags
    heads: Callable[[], Sequence[AlignmentHead]]  # a model that has no record of them looks when they are needed
    raw: bool  # each unit goes to the model as it is

    def translate(self, units: Sequence[Unit], wanted: Wanted) -> list[Outcome]:
        return self._translate_passages(list(map(self.prepare, units)), wanted)

    def prepare(self, unit: Unit) -> Passage:
        if not unit.text.strip():
            return Passage([Kept(unit, unit)])
        skipped, prefix = self.tags.split(unit.text)
        tag = [Kept(unit.between(0, skipped), Unit())] if skipped else []
        unit = unit.between(skipped, len(unit))
        if self.raw:
            self.search.require_short(unit.text, self.search.encode_sources([prefix + unit.text])[0], "raw text")
            return Passage([*tag, Sentence(Unit(unit.text.replace(MARK, " ")), prefix)])
        parts, notices = self.preparer.parts(unit, prefix)
        return Passage([*tag, *parts], notices)

    def _translate_passages(self, passages: Sequence[Passage], wanted: Wanted) -> list[Outcome]:
        outcomes = iter(self.translate_sentences([one for passage in passages for one in passage.sentences], wanted))
        language = self.preparer.segmenter.target_lang
        return [joined(own, [next(outcomes) for _ in own.sentences], language, wanted) for own in passages]

    def translate_sentences(self, sentences: Sequence[Sentence], wanted: Wanted) -> list[Outcome]:
        size = _WITH_MEMORY_AT_ONCE if self.preparer.memory else max(1, len(sentences))
        count, starts = self._hypotheses(wanted.n_best), range(0, len(sentences), size)
        return [one for start in starts for one in self._translate(sentences[start : start + size], count, wanted)]

    def _translate(self, sentences: Sequence[Sentence], count: int, wanted: Wanted) -> list[Outcome]:
        matches = NearMatches(sentences, self.preparer.memory, self.search)
        search, faults_of = functools.partial(self._search, matches=matches), functools.cache(self._faults)
        found = search(list(map(self._first_prompt, sentences)), count)
        if not self.raw:
            found = without_misfits(found, search, self.preparer.spelling, count)
            found = repaired(found, search, faults_of, self.preparer.spelling, count)
            found = with_harmless_votes(found, search, faults_of, matches.misled, count)
            found = [[one for one in own[:count] if len(faults_of(one)) <= len(faults_of(own[0]))] for own in found]
        for best, *_ in found:
            best.notices += [*best.prompt.sentence.notices, *(one.notice for one in faults_of(best) if one.notice)]
            best.notices += [suspect("untranslated", "it equals its source")] if is_untranslated(best) else []
        self._restore([candidate for candidates in found for candidate in candidates], wanted)
        outcomes = [self._outcome(own, wanted)._replace(matches=matches.of(own[0].prompt.sentence)) for own in found]

        # A translation may lack its frame, or the words for a pair of tags. What is inside is then translated apart.
        failed = {index: sentences[index] for index, outcome in enumerate(outcomes) if not outcome.renderings}
        if failed:
            pieces = [Passage(sentence.unframed or self._cut_at_tags(sentence)) for sentence in failed.values()]
            for index, outcome in zip(failed, self._translate_passages(pieces, wanted), strict=True):
                outcomes[index] = outcome
        return outcomes

    def _hypotheses(self, n_best: int) -> int:
        if n_best < 1:
            raise UserError("n_best must be at least 1.")
        if n_best == 1 or self.search.request().settings.get("do_sample"):
            return n_best
        beam = self.search.request().settings["num_beams"]
        if n_best > beam and "num_beams" in self.search.options.as_keywords():
            raise UserError(f"A beam of size {beam} cannot give the {n_best} best; raise the beam size.")
        return max(n_best, min(beam, n_best + _SPARE_HYPOTHESES))

    def _first_prompt(self, sentence: Sentence) -> Prompt:
        if self.raw:
            return Prompt(sentence, TrackedText.of(sentence.unit.text))
        spelling = self.preparer.spelling
        return prompt_for(sentence, spelling, first_stand_ins(sentence, spelling))

    def _search(
        self, prompts: Sequence[Prompt], count: int, weakening: float = 0.0, *, matches: NearMatches
    ) -> list[list[Candidate]]:
        if not prompts:
            return []
        language, spelling = self.preparer.segmenter.target_lang, self.preparer.spelling
        found = matches.best(prompts, count, weakening)
        return [
            [
                Candidate(prompt, one, one.text if self.raw else tidied(one.text, prompt, spelling, language), language)
                for one in results
            ]
            for prompt, results in zip(prompts, found, strict=True)
        ]

    def _faults(self, candidate: Candidate) -> list[Fault]:
        return [
            *shape_faults(candidate, self.search.tokenizer.eos_token_id),
            *placeholder_faults(candidate),
            *number_faults(candidate, self.preparer.segmenter.source_lang),
        ]

    def _restore(self, candidates: Sequence[Candidate], wanted: Wanted) -> None:
        """Gives each candidate the edits that put back its placeholders and terms, and the links if it needs them."""
        marked = [one for one in candidates if one.prompt.stand_ins or one.prompt.sentence.unit.spans]
        lost = {one: restore_placeholders(one) for one in marked}
        terms = {one: missing_terms(one) for one in marked}
        needing_links = [one for one in marked if lost[one] or terms[one] or unplaced(one)]
        self.examine(candidates if wanted.alignment else needing_links, attend=True)
        if wanted.confidences:
            self.examine([one for one in candidates if one.links is None], attend=False)
        for candidate in needing_links:
            for stand_in in lost[candidate]:
                restore_by_links(candidate, stand_in)
        restore_terms(terms, self.search, self.preparer.segmenter.known_frames)

    def examine(self, candidates: Sequence[Candidate], attend: bool) -> None:
        """Makes the forced pass that gives each candidate its tokens' probabilities and, with `attend`, its links."""
        if not candidates:
            return
        heads = self.heads() if attend else []
        passes = self.search.examine([one.result for one in candidates], [head[:2] for head in heads])
        for one, (log_probs, attention) in zip(candidates, passes, strict=True):
            one.token_log_probs = log_probs
            if attend:
                one.links = links_of(self.search.tokenizer, one.prompt, one.result, one.text, mixed(attention, heads))

    def _outcome(self, candidates: Sequence[Candidate], wanted: Wanted) -> Outcome:
        """It has no rendering if the best candidate has none. Of several that read alike, the best stays."""
        renderings: dict[Unit, Rendering] = {}
        for candidate in candidates:
            with contextlib.suppress(NoPlace):
                rendering = self.render(candidate, wanted)
                renderings.setdefault(rendering.unit, rendering)
            if not renderings:
                break
        notices = (notice.about(candidates[0].prompt.sentence.unit) for notice in candidates[0].notices)
        return Outcome(list(renderings.values()), list(dict.fromkeys(notices)))

    def render(self, candidate: Candidate, wanted: Wanted) -> Rendering:
        (unit, links), result, confidences = place(candidate), candidate.result, []
        if wanted.confidences:
            tokens = [token.replace("▁", " ") for token in self.search.tokenizer.convert_ids_to_tokens(result.tokens)]
            confidences = list(map(TokenConfidence, tokens, map(math.exp, candidate.token_log_probs)))
        if wanted.alignment:
            source, target = candidate.prompt.sentence.unit.offsets(), unit.offsets()
            links = [(source[origin], target[position]) for origin, position in links]
        return Rendering(unit, result.score, result.log_probability, links, confidences)

    def _cut_at_tags(self, sentence: Sentence) -> list[Part]:
        tags = (at for at, span in sentence.unit.span_at.items() if span.kind in (Kind.OPEN, Kind.CLOSE))
        unit = sentence.unit.with_copied((at, at + 1, Copied(Kind.BOUNDARY)) for at in tags)
        return self.preparer.segmenter.parts(unit, sentence.prefix)
