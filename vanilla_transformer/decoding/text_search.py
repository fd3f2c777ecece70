"""Strings in, the model's translations out: by a beam, or by the consensus of samples."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ..engine.datastore import Datastore, Datastores
from ..errors import UserError, say_once
from ..io.lines import LINE_BREAKS
from ..io.vocabulary import Tokenizer
from ..model.beam import Hypothesis
from ..model.request import Request
from ..spelling.stored import TargetEncoder
from .consensus import Samples, agreements
from .decoder import Heads, Rows
from .loaded_model import LoadedModel
from .options import SearchOptions
from .result import SearchResult

_STEERED_BATCH_BEAMS = 256
_EXAMINED_AT_ONCE = 256  # the attention of that many is in memory together
_USUAL_BEAM = 8  # with a wider one, batches shrink, so that memory stays level
_LEAST_PENALTY_WITH_VOTES = 1.4  # known words become so likely that a search would rather skip the new ones
_MARGIN = 3.0  # see SearchSettings; a prefix that is so far behind hardly ever wins
_LONGEST = 8192  # for a tokenizer that states no limit


def _changed(request: Request, **settings: object) -> Request:
    return dataclasses.replace(request, settings={**request.settings, **settings})


class TextSearch:
    """`ceiling` is the most tokens that a source or a translation may have.

    With `is_exact`, a beam gives just what `generate()` does. Without, it saves time by dropping hopeless prefixes.
    """

    def __init__(self, model: LoadedModel, options: SearchOptions, is_exact: bool = True) -> None:
        self.model, self.options, self.is_exact = model, options, is_exact
        self.ceiling: int = model.config.length_ceiling or min(self.tokenizer.model_max_length, _LONGEST)

    @property
    def tokenizer(self) -> Tokenizer:
        return self.model.tokenizer

    @functools.cached_property
    def encode_targets(self) -> TargetEncoder:
        return TargetEncoder(self.tokenizer)

    def encode_sources(self, texts: Sequence[str]) -> list[list[int]]:
        return self.tokenizer(list(texts), return_attention_mask=False, verbose=False)["input_ids"] if texts else []

    def require_attention(self, purpose: str) -> None:
        if not self.model.config.attends_to_source:
            raise UserError(f"This model has no attention, which {purpose} needs: it reads one context vector.")

    def require_short(self, text: str, ids: list[int], purpose: str, limit: int = _LONGEST) -> None:
        limit = min(limit, self.ceiling)
        if len(ids) > limit:
            raise UserError(
                f"The text that starts {text[:40]!r} has {len(ids):,} tokens, and the limit for {purpose} is "
                f"{limit:,}; split it into sentences."
            )

    def _resolved(self, **changes: object) -> Request:
        keywords = self.options.as_keywords() | changes
        passed = keywords.pop("generation_config", None)
        return Request.resolve(self.model.generation_config, passed, keywords)

    def request(self, count: int = 1) -> Request:
        """All the settings of a search for `count` translations. The beam widens to give them."""
        given, changes = self._resolved(), dict[str, object](num_return_sequences=count)
        if not given.settings.get("do_sample"):
            changes["num_beams"] = max(count, given.settings.get("num_beams", 1))
        if given.min_tokens < 1:  # text never becomes nothing
            changes |= {"min_length": 2, "min_new_tokens": None}
        request = self._resolved(**changes)
        request.settings.pop("forced_eos_token_id", None)  # it would hide that a translation ran on
        return request

    def _consensus_samples(self) -> int:
        """0 where a beam is to search."""
        samples = self.options.consensus_samples
        if samples is None:
            samples = getattr(self.model.config, "consensus_samples", None)
        if not samples:
            return 0
        given = self._resolved()
        if {"num_beams", "length_penalty"} & given.asked.keys() or given.settings.get("do_sample"):
            return 0
        if given.uncovered():
            say_once(f"A consensus of samples cannot honour {', '.join(given.uncovered())}, so a beam searches.")
            return 0
        return samples

    def takes_votes(self) -> bool:
        uncovered = self.request().uncovered()
        if uncovered:
            say_once(f"With {', '.join(uncovered)}, only the exact matches of a translation memory are used.")
        return not uncovered

    def best(self, texts: Sequence[str], count: int, stores: Datastores = ()) -> list[list[SearchResult]]:
        """Gives up to `count` translations of each text, best first."""
        stores = stores or [None] * len(texts)
        plain = list(dict.fromkeys(text for text, store in zip(texts, stores, strict=True) if store is None))
        results = dict(zip(plain, self._best(plain, count, [None] * len(plain)), strict=True))
        voted_on = [text for text, store in zip(texts, stores, strict=True) if store]
        others = iter(self._best(voted_on, count, list(filter(None, stores))))
        return [next(others) if store else results[text] for text, store in zip(texts, stores, strict=True)]

    def _best(self, texts: Sequence[str], count: int, stores: Datastores) -> Iterable[list[SearchResult]]:
        if not texts:
            return []
        sources, request, samples = self.encode_sources(texts), self.request(count), self._consensus_samples()
        if samples:
            return self._by_consensus(sources, stores, _changed(request, num_beams=max(samples, count)), count)
        if not self.is_exact:
            request = dataclasses.replace(request, margin=_MARGIN)
        if any(stores) and "length_penalty" not in self.options.as_keywords():
            request = _changed(request, length_penalty=max(request.alpha, _LEAST_PENALTY_WITH_VOTES))
        width = max(count, request.settings.get("num_beams", 1), _USUAL_BEAM)
        batch_size = max(1, self.options.batch_size * _USUAL_BEAM // width)
        return map(
            self._results, self.model.decoder(request).search(sources, request, batch_size, stores), sources, stores
        )

    def _results(
        self, hypotheses: Sequence[Hypothesis], source_ids: list[int], store: Datastore | None
    ) -> list[SearchResult]:
        results = []
        for hypothesis in hypotheses:
            text = self.tokenizer.decode(hypothesis.tokens, skip_special_tokens=True)
            # A line break or a tab from the model would shift the lines or columns of a file.
            text = LINE_BREAKS.sub(" ", text).replace("\t", " ").strip()
            results.append(
                SearchResult(text, source_ids, hypothesis.tokens, hypothesis.log_probability, hypothesis.score, store)
            )
        return results

    def _by_consensus(
        self, sources: list[list[int]], stores: Datastores, request: Request, count: int
    ) -> Iterator[list[SearchResult]]:
        decoder, size = self.model.decoder(request), max(1, _STEERED_BATCH_BEAMS // request.settings["num_beams"])
        for start in range(0, len(sources), size):
            batch, voting = sources[start : start + size], stores[start : start + size]
            drawn = decoder.search_with(
                batch, request, [functools.partial(Samples, source) for source in batch], voting
            )
            for samples in map(self._results, drawn, batch, voting):
                scores = agreements([sample.text for sample in samples])
                scored = {
                    sample.text: dataclasses.replace(sample, score=score)
                    for sample, score in zip(samples, scores, strict=True)
                }
                yield sorted(scored.values(), key=lambda sample: -sample.score)[:count]

    def examine(self, results: Sequence[SearchResult], heads: Heads = ()) -> Iterator[tuple[list[float], np.ndarray]]:
        """Gives the log-probability that the search saw for each token, and the attention of `heads`."""
        request = self.request()
        settings = None if request.uncovered() else request.search_settings()
        for start in range(0, len(results), _EXAMINED_AT_ONCE):
            batch = results[start : start + _EXAMINED_AT_ONCE]
            sources, targets = [one.source_ids for one in batch], [one.tokens for one in batch]
            yield from self.model.decoder(request).examine(
                sources, targets, settings, heads, [one.datastore for one in batch]
            )

    def states(self, sources: Rows, targets: Rows) -> list[np.ndarray]:
        """Gives the decoder's state before each token of the targets."""
        request = self.request()
        return self.model.decoder(request).states(sources, targets, request.search_settings()) if sources else []
