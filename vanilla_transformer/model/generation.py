"""Turns the arguments of `generate()` into a run of our own search, where that covers them."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig

from .huggingface_calls import new_cache
from .search import Hypothesis, SearchSettings

# Saved with every model: without it, transformers stops at 20 tokens.
DEFAULT_MAX_LENGTH = 1024

_COVERED = {
    "num_beams",
    "length_penalty",
    "num_return_sequences",
    "max_length",
    "max_new_tokens",
    "min_length",
    "min_new_tokens",
    "pad_token_id",
    "bos_token_id",
    "eos_token_id",
    "decoder_start_token_id",
    "forced_eos_token_id",
    "bad_words_ids",
    "renormalize_logits",
}
_KNOWN = set(vars(GenerationConfig()))
# These leave the result of a deterministic search alone.
_IRRELEVANT = {"use_cache", "top_k", "top_p", "temperature", "transformers_version"}
# Seq2SeqTrainer writes these into the model's settings, so a set value need not be a request.
_NEUTRAL = {
    **GenerationConfig._get_default_generation_params(),
    "output_attentions": False,
    "output_hidden_states": False,
    "output_logits": False,
    "synced_gpus": False,
}


def length_bound(source_length: int) -> int:
    """The paper allows the source's length plus 50 tokens; long sources need room in proportion."""
    return max(source_length + 50, 2 * source_length)


@dataclass(frozen=True)
class Request:
    """All settings of one call, in falling priority: keywords, a passed GenerationConfig, the model's."""

    settings: dict[str, Any]
    asked: dict[str, Any]

    @classmethod
    def resolve(cls, saved: GenerationConfig, passed: GenerationConfig | None, keywords: dict[str, Any]) -> "Request":
        asked = {**_set_fields(passed if passed is not saved else None), **keywords}
        return cls({**_set_fields(saved), **asked}, asked)

    def uncovered(self) -> list[str]:
        """The names of the settings that our own search cannot honour."""
        names = [
            name
            for name, value in self.settings.items()
            if name not in _COVERED
            and name not in _IRRELEVANT
            and (name in _KNOWN or name in self.asked)  # any other is a user's own note in generation_config.json
            and not (name in _NEUTRAL and isinstance(value, int | float | str) and value == _NEUTRAL[name])
        ]
        end_token = self.settings.get("eos_token_id")
        if not isinstance(end_token, int) and not (isinstance(end_token, list) and len(end_token) == 1):
            names.append("eos_token_id")
        if not isinstance(self.settings.get("decoder_start_token_id"), int):
            names.append("decoder_start_token_id")
        if self.settings.get("forced_eos_token_id", end_token) != end_token:
            names.append("forced_eos_token_id")
        if any(len(word) != 1 or end_token in (word, word[0]) for word in self.settings.get("bad_words_ids", ())):
            names.append("bad_words_ids")
        return names

    def search_settings(self) -> SearchSettings:
        settings = self.settings
        end_token = settings["eos_token_id"]
        return SearchSettings(
            start_token=settings["decoder_start_token_id"],
            end_token=end_token if isinstance(end_token, int) else end_token[0],
            beam_size=settings.get("num_beams", 1),
            alpha=self.alpha,
            n_best=settings.get("num_return_sequences", 1),
            min_tokens=self.min_tokens,
            banned_tokens=tuple(token for (token,) in settings.get("bad_words_ids", ())),
            renormalize=settings.get("renormalize_logits", False),
            force_end="forced_eos_token_id" in settings,
        )

    def bounds(self, source_lengths: list[int], ceiling: int | None) -> list[int]:
        """The most new tokens for each source. A caller's limit replaces our bound; a saved one caps it."""
        if (asked := _token_limit(self.asked)) is not None:
            bounds = [asked] * len(source_lengths)
        else:
            saved = _token_limit(self.settings) or DEFAULT_MAX_LENGTH - 1
            least = self.min_tokens + 1
            bounds = [min(max(length_bound(length), least), saved) for length in source_lengths]
        return [min(bound, ceiling or bound) for bound in bounds]

    @property
    def alpha(self) -> float:
        return self.settings.get("length_penalty", 0.6)

    @property
    def min_tokens(self) -> int:
        return self.settings.get("min_new_tokens", self.settings.get("min_length", 0) - 1)

    @property
    def has_length_limit(self) -> bool:
        return _token_limit(self.asked) is not None or "max_new_tokens" in self.settings


def _set_fields(config: GenerationConfig | None) -> dict[str, Any]:
    fields = {} if config is None else vars(config)
    return {name: value for name, value in fields.items() if value is not None and not name.startswith("_")}


def _token_limit(settings: dict[str, Any]) -> int | None:
    if "max_new_tokens" in settings:
        limit = settings["max_new_tokens"]
    elif "max_length" in settings:
        limit = settings["max_length"] - 1  # it counts the start token
    else:
        return None
    if limit < 1:
        raise ValueError("max_new_tokens must be at least 1, and max_length at least 2.")
    return limit


class ForwardStepper:
    """Decodes by calling the model, with a row of the batch for each hypothesis."""

    def __init__(self, model: Any, input_ids: Tensor, real: Tensor) -> None:
        self.model, self.real, self.cache = model, real, new_cache() if model.can_cache() else None
        self.memory = model.encoder(input_ids, real)[0]
        self.prefixes, self.first_rows = input_ids[:, :0], torch.arange(len(real), device=real.device)

    def step(self, tokens: Tensor, parents: Tensor) -> Tensor:
        rows, newest = (self.first_rows[:, None] + parents).flatten(), tokens.reshape(-1, 1)
        self.first_rows = torch.arange(len(tokens), device=tokens.device) * tokens.shape[1]
        self.memory, self.real = self.memory[rows], self.real[rows]
        self.prefixes = torch.cat([self.prefixes[rows], newest], dim=1)
        if self.cache is not None:
            self.cache.reorder_cache(rows)
        output = self.model(
            attention_mask=self.real,
            decoder_input_ids=self.prefixes if self.cache is None else newest,
            encoder_outputs=(self.memory,),
            cache=self.cache,
        )
        return output[0][:, -1].unflatten(0, tokens.shape)

    def keep(self, sentences: list[int]) -> None:
        self.first_rows = self.first_rows[sentences]


def as_sequences(results: list[list[Hypothesis]], settings: SearchSettings, pad_token: int) -> Tensor:
    """The stock layout: (sentences * n_best, length), each row led by the start token."""
    rows = []
    for hypotheses in results:
        rows += [[settings.start_token, *hypothesis.tokens] for hypothesis in hypotheses]
        rows += [[settings.start_token]] * (settings.n_best - len(hypotheses))
    width = max(map(len, rows), default=1)
    return torch.tensor([row + [pad_token] * (width - len(row)) for row in rows], dtype=torch.long).view(-1, width)
