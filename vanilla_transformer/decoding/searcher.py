"""Strings in, the model's hypotheses out: by our search, by the stock one, or with required terms."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import regex
import torch
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from ..errors import UserError
from ..io.languages import BYTE_TOKEN, LETTER, base_language, capitalised, spaces_words
from ..io.lines import LINE_BREAKS
from ..io.vocabulary import target_vocabulary
from ..model.generation import Request
from ..model.search import Hypothesis, SearchSettings, length_penalty
from ..model.translation_model import TranslationModel
from .batches import length_sorted_batches, padded, search_all
from .constraints import ConstrainedBeam, Phrase, Tokens, beam_width
from .teacher_forcing import examine

# In these languages a term can follow an article without a space.
_ELISIONS = {"fr": ("l'", "d'"), "ca": ("l'", "d'"), "it": ("l'", "un'", "dell'")}
_VOWEL = regex.compile(r"(?i)[aeiouyhàâéèêîôœ]")
_TERM_BATCH_BEAMS = 256
_LONGEST = 8192  # for a tokenizer that states no limit


class Output(NamedTuple):
    text: str
    hypothesis: Hypothesis
    source_ids: list[int]


class Searcher:
    """`settings` are keywords of `generate()`."""

    def __init__(
        self,
        model: TranslationModel,
        tokenizer: PreTrainedTokenizerBase,
        settings: dict[str, Any],
        batch_size: int,
    ) -> None:
        self.model, self.tokenizer, self.settings, self.batch_size = model, tokenizer, settings, batch_size
        self.ceiling: int = model.config.length_ceiling or min(tokenizer.model_max_length, _LONGEST)

    def request(self, count: int = 1) -> Request:
        """For `count` hypotheses. A beam that the caller left open widens to give them."""
        asked = {**self.settings, "num_return_sequences": count}
        passed = asked.pop("generation_config", None)
        request = Request.resolve(self.model.generation_config, passed, asked)
        if not request.settings.get("do_sample"):
            asked["num_beams"] = max(count, request.settings.get("num_beams", 1))
        asked["min_new_tokens"] = max(1, request.min_tokens)  # text never becomes nothing
        request = Request.resolve(self.model.generation_config, passed, asked)
        request.settings.pop("forced_eos_token_id", None)  # it would hide that a translation ran on
        return request

    def forced_settings(self) -> SearchSettings | None:
        """What a pass over a given translation needs to repeat the search's probabilities."""
        request = self.request()
        return None if request.uncovered() else request.search_settings()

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
        if request.uncovered():
            found = self._stock_search(sources, request, count)
        else:
            found = search_all(self.model, sources, request, self.batch_size)
        outputs = dict(zip(distinct, map(self._outputs, found, sources), strict=True))
        return [outputs[text] for text in texts]

    def _stock_search(self, sources: list[list[int]], request: Request, count: int) -> list[list[Hypothesis]]:
        found: dict[int, list[Hypothesis]] = {}
        alpha, end = request.alpha, self.tokenizer.eos_token_id
        for batch in length_sorted_batches([len(source) for source in sources], self.batch_size):
            input_ids, mask = padded([sources[index] for index in batch], self.model)
            output = self.model.generate(input_ids, attention_mask=mask, **request.asked)
            rows = getattr(output, "sequences", output)[:, 1:].tolist()
            rows = [row[: row.index(end) + 1] if end in row else row for row in rows]
            examined = examine(self.model, [sources[index] for index in batch for _ in range(count)], rows)
            hypotheses = [
                Hypothesis(row, sum(log_probs), sum(log_probs) / length_penalty(len(row), alpha))
                for row, (log_probs, _) in zip(rows, examined, strict=True)
            ]
            found |= {index: hypotheses[place * count : (place + 1) * count] for place, index in enumerate(batch)}
        return [found[index] for index in range(len(sources))]

    def search_with_terms(
        self, texts: Sequence[str], terms: Sequence[Sequence[tuple[str, ...]]], count: int
    ) -> list[list[Output]]:
        """As `search`, where each output has one spelling of each of its text's terms, as whole words."""
        request, sources = self.request(count), self.encode(texts)
        settings = request.search_settings()
        found: dict[int, list[Hypothesis]] = {}
        phrases = [[phrase for phrase in map(self._phrase, required) if phrase.forms] for required in terms]
        widths = [beam_width(required, settings.beam_size) for required in phrases]
        order = sorted(range(len(texts)), key=lambda index: (widths[index], len(sources[index])))
        while order:
            width = widths[order[-1]]
            batch = [order.pop() for _ in range(min(len(order), self.batch_size, max(1, _TERM_BATCH_BEAMS // width)))]
            input_ids, mask = padded([sources[index] for index in batch], self.model)
            beams = [functools.partial(ConstrainedBeam, phrases[i], widths[i], self._continues_word) for i in batch]
            wide = dataclasses.replace(request, settings={**request.settings, "num_beams": width})
            found |= dict(zip(batch, self.model._search(input_ids, mask, wide, beams), strict=True))
        return [self._outputs(found[index], sources[index]) for index in range(len(texts))]

    def _phrase(self, spellings: tuple[str, ...]) -> Phrase:
        language = self.model.config.target_lang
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
    def _continues_word(self) -> Tensor:
        continues, in_word = torch.zeros(self.model.config.vocab_size, dtype=torch.bool), regex.compile(LETTER)
        vocab = target_vocabulary(self.tokenizer)
        continues[[index for token, index in vocab.items() if in_word.match(token) or BYTE_TOKEN.match(token)]] = True
        return continues
