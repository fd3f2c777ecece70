"""Strings in, the model's hypotheses out: by our search, by the stock one, or with required terms."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import regex

from ..engine.engine import Engine
from ..errors import UserError
from ..io.languages import BYTE_TOKEN, LETTER, base_language, capitalised, spaces_words
from ..io.lines import LINE_BREAKS
from ..io.vocabulary import target_vocabulary
from ..model.beam import Hypothesis
from ..model.request import Request
from .consensus import Samples, agreements
from .constraints import ConstrainedBeam, Phrase, Tokens, beam_width
from .network import Network

# In these languages a term can follow an article without a space.
_ELISIONS = {"fr": ("l'", "d'"), "ca": ("l'", "d'"), "it": ("l'", "un'", "dell'")}
_VOWEL = regex.compile(r"(?i)[aeiouyhàâéèêîôœ]")
_STEERED_BATCH_BEAMS = 256
_USUAL_BEAM = 8  # with a wider one, batches shrink, so that memory stays level
_LONGEST = 8192  # for a tokenizer that states no limit


class Output(NamedTuple):
    text: str
    hypothesis: Hypothesis
    source_ids: list[int]


class Examined(NamedTuple):
    """`attention` is (target, source), the mean of all layers and heads. Row t is the step that writes token t."""

    log_probs: list[float]
    attention: np.ndarray | None


class Searcher:
    """`settings` are keywords of `generate()`."""

    def __init__(self, network: Network, settings: dict[str, Any], batch_size: int) -> None:
        self.network, self.settings, self.batch_size = network, settings, batch_size
        self.ceiling: int = network.config.length_ceiling or min(self.tokenizer.model_max_length, _LONGEST)

    @property
    def tokenizer(self) -> Any:
        return self.network.tokenizer

    def engine(self, request: Request) -> Engine | None:
        return None if request.uncovered() else self.network.engine()

    def _decoder(self, request: Request) -> Any:
        return self.engine(request) or self.network.on_torch()

    def require_attention(self, purpose: str) -> None:
        if not self.network.config.attends_to_source:
            raise UserError(f"This model has no attention, which {purpose} needs: it reads one context vector.")

    def request(self, count: int = 1) -> Request:
        """For `count` hypotheses. A beam that the caller left open widens to give them."""
        asked = {**self.settings, "num_return_sequences": count}
        asked.pop("consensus_samples", None)
        passed = asked.pop("generation_config", None)
        request = Request.resolve(self.network.generation_config, passed, asked)
        if not request.settings.get("do_sample"):
            asked["num_beams"] = max(count, request.settings.get("num_beams", 1))
        if request.min_tokens < 1:  # text never becomes nothing
            asked |= {"min_length": 2, "min_new_tokens": None}
        request = Request.resolve(self.network.generation_config, passed, asked)
        request.settings.pop("forced_eos_token_id", None)  # it would hide that a translation ran on
        return request

    def examine(self, sources: list[list[int]], targets: list[list[int]], attend: bool) -> list[Examined]:
        """A pass over given translations, with the probabilities that the search would see."""
        request = self.request()
        settings = None if request.uncovered() else request.search_settings()
        return [Examined(*one) for one in self._decoder(request).examine(sources, targets, settings, attend)]

    def examine_outputs(self, outputs: Sequence[Output], attend: bool) -> list[Examined]:
        sources, targets = [one.source_ids for one in outputs], [one.hypothesis.tokens for one in outputs]
        return self.examine(sources, targets, attend) if outputs else []

    def encode(self, texts: Sequence[str], side: str = "text") -> list[list[int]]:
        """`side` is text or text_target: Marian has a tokenizer for each."""
        if not texts:
            return []
        return self.tokenizer(**{side: list(texts)}, return_attention_mask=False, verbose=False)["input_ids"]

    def require_short(self, text: str, ids: list[int], purpose: str, limit: int = _LONGEST) -> None:
        if len(ids) > (limit := min(limit, self.ceiling)):
            raise UserError(
                f"The text that starts {text[:40]!r} has {len(ids):,} tokens, and the limit for {purpose} is "
                f"{limit:,}; split it into sentences."
            )

    def _outputs(self, hypotheses: Sequence[Hypothesis], source_ids: list[int]) -> list[Output]:
        outputs = []
        for hypothesis in hypotheses:
            text = self.tokenizer.decode(hypothesis.tokens, skip_special_tokens=True)
            # A line break or a tab from the model would shift the lines or columns of a file.
            outputs.append(Output(LINE_BREAKS.sub(" ", text).replace("\t", " ").strip(), hypothesis, source_ids))
        return outputs

    def search(self, texts: Sequence[str], count: int) -> list[list[Output]]:
        """Up to `count` outputs for each text, best first."""
        distinct = list(dict.fromkeys(texts))
        sources, request = self.encode(distinct), self.request(count)
        # Any setting of the caller's asks for the search that it belongs to.
        samples = (self.settings or vars(self.network.config)).get("consensus_samples")
        if samples and not request.uncovered():
            found = self._by_consensus(sources, self._widened(request, max(samples, count)), count)
        else:
            width = max(count, request.settings.get("num_beams", 1), _USUAL_BEAM)
            batch_size = max(1, self.batch_size * _USUAL_BEAM // width)
            hypotheses = self._decoder(request).search(sources, request, batch_size) if sources else []
            found = map(self._outputs, hypotheses, sources)
        outputs = dict(zip(distinct, found, strict=True))
        return [outputs[text] for text in texts]

    def _widened(self, request: Request, width: int) -> Request:
        return dataclasses.replace(request, settings={**request.settings, "num_beams": width})

    def _by_consensus(self, sources: list[list[int]], request: Request, count: int) -> Iterator[list[Output]]:
        decoder, size = self._decoder(request), max(1, _STEERED_BATCH_BEAMS // request.settings["num_beams"])
        for start in range(0, len(sources), size):
            batch = sources[start : start + size]
            drawn = decoder.search_with(batch, request, [functools.partial(Samples, source) for source in batch])
            for outputs in map(self._outputs, drawn, batch):
                scored = {
                    output.text: output._replace(hypothesis=dataclasses.replace(output.hypothesis, score=score))
                    for output, score in zip(outputs, agreements([output.text for output in outputs]), strict=True)
                }
                yield sorted(scored.values(), key=lambda output: -output.hypothesis.score)[:count]

    def search_with_terms(
        self,
        texts: Sequence[str],
        terms: Sequence[Sequence[tuple[str, ...]]],
        count: int,
        language: str | None,
        only_these_digits: bool = False,
    ) -> list[list[Output]]:
        """As `search`, where each output has one spelling of each of its text's terms, as whole words."""
        request, sources = self.request(count), self.encode(texts)
        settings, decoder = request.search_settings(), self._decoder(request)
        found: dict[int, list[Hypothesis]] = {}
        phrases = [[phrase for term in own if (phrase := self._phrase(term, language)).forms] for own in terms]
        widths = [beam_width(required, settings.beam_size) for required in phrases]
        order = sorted(range(len(texts)), key=lambda index: (widths[index], len(sources[index])))
        unfree = self._tokens_like(r"<0x3\d>|(?!<0x).*\d") if only_these_digits else None
        while order:
            width = widths[order[-1]]
            batch = [
                order.pop() for _ in range(min(len(order), self.batch_size, max(1, _STEERED_BATCH_BEAMS // width)))
            ]
            beams = [
                functools.partial(ConstrainedBeam, phrases[i], widths[i], self._continues_word, unfree=unfree)
                for i in batch
            ]
            wide = self._widened(request, width)
            found |= dict(zip(batch, decoder.search_with([sources[i] for i in batch], wide, beams), strict=True))
        return [self._outputs(found[index], sources[index]) for index in range(len(texts))]

    def _phrase(self, spellings: tuple[str, ...], language: str | None) -> Phrase:
        articles = _ELISIONS.get(base_language(language), ())
        forms = [*spellings, *(article + term for term in spellings if _VOWEL.match(term) for article in articles)]
        tokens = self._forms(forms)
        if not spaces_words(language):  # no space before the term; a digit is a token of its own
            digit, *led = self._forms(["0", *("0" + term for term in forms)]) or [()]
            tokens += tuple(form[len(digit) :] for form in led if form[: len(digit)] == digit != form)
        return Phrase(tokens, self._forms([capitalised(form) for form in forms]))

    def _forms(self, texts: Sequence[str]) -> tuple[Tokens, ...]:
        """Without the end token. A text that the tokenizer cannot spell has no form."""
        return tuple(
            tuple(ids[:-1])
            for ids in self.encode(texts, "text_target")
            if ids[1:] and self.tokenizer.unk_token_id not in ids
        )

    @functools.cached_property
    def _continues_word(self) -> np.ndarray:
        return self._tokens_like(f"{LETTER}|{BYTE_TOKEN.pattern}")

    def _tokens_like(self, pattern: str) -> np.ndarray:
        """True for the target's tokens that start so."""
        found, match = np.zeros(self.network.config.vocab_size, bool), regex.compile(pattern).match
        found[[index for token, index in target_vocabulary(self.tokenizer).items() if match(token)]] = True
        return found
