"""What a translation memory does for units and sentences. `memory/` finds the matches."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from ..decoding.result import SearchResult
from ..decoding.text_search import TextSearch
from ..io.lines import LINE_BREAKS
from ..io.pairs import Pair
from ..memory.examples import Example, datastore, read_examples
from ..memory.lending import Rivals, has_borrowed, preferences
from ..memory.match import NEAR, Match
from ..memory.memory import Memory
from ..memory.negation import has_negation
from .candidate import Candidate, copied_names
from .inline import Unit, dissolved
from .prompt import Prompt
from .segment import Kept, Sentence


def exact_match(memory: Memory, unit: Unit) -> Kept | None:
    """A unit with a format's markup inside is no match."""
    match = memory.exact(text := str(unit)) if memory else None
    if match is None or dissolved(unit) != [text]:
        return None
    bare = text.strip()
    target = match.target if LINE_BREAKS.search(bare) else LINE_BREAKS.sub(" ", match.target)  # a line stays one line
    return Kept(unit, Unit.of([text.replace(bare, target)]), match=match)


class NearMatches:
    """The pairs that are similar to some sentences, as the model has read them."""

    def __init__(self, sentences: Sequence[Sentence], memory: Memory, search: TextSearch) -> None:
        self._search, self._found = search, dict[Sentence, dict[Match, Example]]()
        self._source_lang = memory.source_lang
        self._plain: dict[Prompt, SearchResult] = {}  # translations without votes
        self._usual: dict[Prompt, np.ndarray] = {}  # and their preferences
        if not (memory and search.takes_votes()):
            return
        similar = functools.cache(memory.similar)
        pairs = {
            sentence: {one: Pair(sentence.prefix + one.source, one.target) for one in similar(str(sentence.unit))}
            for sentence in sentences
        }
        examples = read_examples((pair for own in pairs.values() for pair in own.values()), search)
        for sentence, own in pairs.items():
            self._found[sentence] = {
                match: examples[pair].for_sentence(str(sentence.unit))
                for match, pair in own.items()
                if pair in examples
            }

    def of(self, sentence: Sentence) -> list[Match]:
        return list(self._found.get(sentence, ()))

    def best(self, prompts: Sequence[Prompt], count: int, weakening: float = 0.0) -> list[list[SearchResult]]:
        """Gives up to `count` translations of each prompt. The log of each vote is lower by `weakening`."""
        found = [self._found.get(prompt.sentence) if weakening < math.inf else None for prompt in prompts]
        stores = [datastore(own).weakened(weakening) if own else None for own in found]
        return self._search.best([prompt.text for prompt in prompts], count, stores)

    def misled(self, candidates: Sequence[Candidate]) -> set[Candidate]:
        """Those that say what only a match says, or that have lost a name or negation through the votes."""
        voted_on = [one for one in candidates if one.result.datastore]
        near = [one for one in voted_on if self._rivals(one.prompt)]
        affirming = [one for one in voted_on if self._lacks_negation(one)]
        new = list(dict.fromkeys(one.prompt for one in (*near, *affirming) if one.prompt not in self._plain))
        self._plain.update(zip(new, (results[0] for results in self.best(new, 1, math.inf)), strict=True))
        return {
            *self._borrowing(near),
            *filter(self._has_lost_name, near),
            *(one for one in affirming if has_negation(self._plain[one.prompt].text, one.language)),
        }

    def _rivals(self, prompt: Prompt) -> Rivals:
        return [one.source_ids for match, one in self._found[prompt.sentence].items() if match.similarity >= NEAR]

    def _borrowing(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        new = list(dict.fromkeys(one.prompt for one in candidates if one.prompt not in self._usual))
        results = [*(self._plain[prompt] for prompt in new), *(one.result for one in candidates)]
        rivals = [self._rivals(prompt) for prompt in (*new, *(one.prompt for one in candidates))]
        found = preferences(self._search, results, rivals)
        self._usual.update(zip(new, found, strict=False))
        judged = zip(candidates, found[len(new) :], strict=True)
        return [one for one, own in judged if has_borrowed(own, self._usual[one.prompt])]

    def _lacks_negation(self, candidate: Candidate) -> bool:
        is_negated = has_negation(candidate.prompt.source.text, self._source_lang)
        return is_negated and not has_negation(candidate.text, candidate.language)

    def _has_lost_name(self, candidate: Candidate) -> bool:
        """A name that the nearest match has too may well have another translation there."""
        prompt = candidate.prompt
        nearest = self.of(prompt.sentence)[0].source
        copied = copied_names(prompt, self._plain[prompt].text)
        return any(name not in candidate.text and name not in nearest for name in copied)
