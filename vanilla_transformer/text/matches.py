"""What a translation memory does for units and sentences. `memory/` finds the matches."""

import functools
import math
from collections.abc import Sequence

from ..decoding.result import SearchResult
from ..decoding.text_search import TextSearch
from ..io.lines import LINE_BREAKS
from ..io.pairs import Pair
from ..memory.examples import Example, datastore, read_examples
from ..memory.lending import best_without_lending
from ..memory.match import NEAR, Match
from ..memory.memory import Memory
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
        if not (memory and search.takes_votes()):
            return
        similar = functools.cache(memory.similar)
        pairs = {
            sentence: {one: Pair(sentence.prefix + one.source, one.target) for one in similar(str(sentence.unit))}
            for sentence in sentences
        }
        examples = read_examples((pair for own in pairs.values() for pair in own.values()), search)
        for sentence, own in pairs.items():
            self._found[sentence] = {match: examples[pair] for match, pair in own.items() if pair in examples}

    def of(self, sentence: Sentence) -> list[Match]:
        return list(self._found.get(sentence, ()))

    def best(self, prompts: Sequence[Prompt], count: int, weakening: float = 0.0) -> list[list[SearchResult]]:
        """Gives up to `count` translations of each prompt. The log of each vote is lower by `weakening`."""
        texts, found = [prompt.text for prompt in prompts], [self._found.get(one.sentence, {}) for one in prompts]
        if not any(found) or weakening == math.inf:
            return self._search.best(texts, count) if texts else []
        stores = [datastore(own).weakened(weakening) if own else None for own in found]
        near = ([example.source_ids for one, example in own.items() if one.similarity >= NEAR] for own in found)
        rivals = {place: sources for place, sources in enumerate(near) if sources}
        return best_without_lending(self._search, texts, count, stores, rivals)
