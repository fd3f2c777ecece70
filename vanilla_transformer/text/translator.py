"""Whole texts in, translations out."""

import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, overload

import torch
from transformers import PreTrainedTokenizerBase

from ..errors import UserError
from ..generation import Request
from ..loading import load_model
from ..modeling_vanilla import VanillaTransformerModel
from ..runtime.inference import prepare_for_inference
from ..search import Hypothesis
from .batches import search_all
from .languages import without_region
from .sentences import split_long, split_sentences, with_spacing_of

# A model goes astray on sources longer than any it was trained on; very short pieces lose their context.
_SHORTEST_LIMIT, _LIMIT_IF_UNKNOWN = 64, 256
# Multilingual OPUS-MT models take the target language as a first token, which every sentence needs.
_LANGUAGE_TAG = re.compile(r"\s*(>>\w+<<)\s*")
_LINE_BREAK = re.compile(r"[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")


@dataclass
class Translation:
    """`score` is the search's length-normalised log-probability, summed over the sentences."""

    text: str
    score: float


@dataclass
class Result:
    """What became of one text. The best translation comes first."""

    translations: list[Translation]
    warnings: list[str] = field(default_factory=list)


@dataclass
class _Plan:
    """The pieces that join to give one text."""

    pieces: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    prefix: str = ""

    def segment(self, piece: str) -> str:
        return self.prefix + piece.strip()


class Translator:
    """Translates sentence by sentence, and keeps the spacing and line breaks between the sentences.

    Args:
        beam_size: Left out, the model's own. 1 is greedy search.
        batch_size: How many sentences are translated at once.
    """

    def __init__(
        self,
        model: VanillaTransformerModel,
        tokenizer: PreTrainedTokenizerBase,
        *,
        beam_size: int | None = None,
        batch_size: int = 32,
    ) -> None:
        if batch_size < 1 or (beam_size is not None and beam_size < 1):
            raise UserError("beam_size and batch_size must be at least 1.")
        self.model, self.tokenizer, self._batch_size = model.eval(), tokenizer, batch_size
        asked = {"num_return_sequences": 1, **({} if beam_size is None else {"num_beams": beam_size})}
        self._request = Request.resolve(model.generation_config, None, asked)
        self._request.settings.pop("forced_eos_token_id", None)  # it would hide that a translation ran on
        self._request.settings["min_new_tokens"] = max(1, self._request.min_tokens)  # text never becomes nothing
        if unsupported := self._request.uncovered():
            raise UserError(
                f"The model's generation settings include {', '.join(unsupported)}, which only model.generate() "
                "and the pipeline apply; remove that from its generation_config.json."
            )
        config = model.config
        ceiling = config.max_learned_positions if config.position_encoding == "learned" else tokenizer.model_max_length
        self._limit = min(max(config.longest_source or _LIMIT_IF_UNKNOWN, _SHORTEST_LIMIT), ceiling)

    @classmethod
    def from_pretrained(
        cls,
        name: str | Path,
        *,
        device: str | torch.device | None = None,
        precision: str = "fp32",
        cuda_graphs: bool = False,
        **options: Any,
    ) -> "Translator":
        """`name` is a folder or a Hub id; `precision` is fp32, bf16, fp16 or int8; `options` go to the constructor."""
        model, tokenizer = load_model(name)
        return cls(prepare_for_inference(model, precision, device, cuda_graphs), tokenizer, **options)

    @overload
    def translate(self, text: str) -> str: ...  # type: ignore[overload-overlap]

    @overload
    def translate(self, text: Iterable[str]) -> list[str]: ...

    def translate(self, text: str | Iterable[str]) -> str | list[str]:
        """A string gives a string, a list a list. Doubts about a translation are raised as Python warnings."""
        results = self.translate_with_details([text] if isinstance(text, str) else text)
        for number, result in enumerate(results, 1):
            for warning in result.warnings:
                warnings.warn(warning if isinstance(text, str) else f"Text {number}: {warning}", stacklevel=2)
        texts = [result.translations[0].text for result in results]
        return texts[0] if isinstance(text, str) else texts

    def translate_with_details(self, texts: Iterable[str]) -> list[Result]:
        """For each text, its translation with a score, and any warnings."""
        if isinstance(texts, str):
            raise TypeError("translate_with_details takes a list of texts.")
        plans = [self._plan(text) for text in texts]
        segments = list(dict.fromkeys(plan.segment(piece) for plan in plans for piece in plan.pieces if piece.strip()))
        found = search_all(self.model, self._encode(segments), self._request, self._batch_size)
        best = {segment: hypotheses[0] for segment, hypotheses in zip(segments, found, strict=True)}
        return [self._join(plan, best) for plan in plans]

    def _encode(self, segments: Sequence[str]) -> list[list[int]]:
        return self.tokenizer(segments, return_attention_mask=False, verbose=False)["input_ids"] if segments else []

    def _fits(self, piece: str) -> bool:
        # A token has at least one byte, and the tokenizer adds a space and an end token.
        segment = piece.strip()
        return len(segment.encode()) + 2 <= self._limit or len(self._encode([segment])[0]) <= self._limit

    def _plan(self, text: str) -> _Plan:
        if not isinstance(text, str):
            raise TypeError(f"Translator takes text, not {type(text).__name__}.")
        plan = _Plan()
        if (tag := _LANGUAGE_TAG.match(text)) and tag[1] in getattr(self.tokenizer, "supported_language_codes", ()):
            plan.prefix, text = tag[1] + " ", text[tag.end() :]
        for sentence in split_sentences(text, self.model.config.source_lang or "en"):
            parts = split_long(sentence, self._fits)
            plan.pieces += parts
            if len(parts) > 1:
                plan.notes.append(f"A sentence of over {self._limit} tokens was translated in {len(parts)} pieces.")
        return plan

    def _join(self, plan: _Plan, best: dict[str, Hypothesis]) -> Result:
        parts, notes, score = [], plan.notes, 0.0
        for piece in plan.pieces:
            if not piece.strip():
                parts.append(piece)
                continue
            hypothesis = best[plan.segment(piece)]
            # A line break from the model would shift every later line of a file.
            text = _LINE_BREAK.sub(" ", self.tokenizer.decode(hypothesis.tokens, skip_special_tokens=True)).strip()
            if hypothesis.tokens[-1] != self.tokenizer.eos_token_id:
                notes.append("A translation is suspect: it ran on until the length bound stopped it.")
            elif not text or len(piece.split()) > 10 + 2 * len(hypothesis.tokens):
                notes.append("A translation is suspect: it is empty, or far shorter than its source.")
            if parts and not parts[-1][-1:].isspace() and not piece[0].isspace() and self._spaces_words():
                text = " " + text  # the source language puts no space between sentences
            parts.append(with_spacing_of(piece, text))
            score += hypothesis.score
        return Result([Translation("".join(parts), score)], list(dict.fromkeys(notes)))

    def _spaces_words(self) -> bool:
        return without_region(self.model.config.target_lang) not in ("ja", "zh")
