"""Turns the arguments of `generate()` into the settings of our own search, where that covers them. Needs no torch."""

import math
from dataclasses import dataclass
from typing import Any

from .beam import SearchSettings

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
# These leave the result of a deterministic search alone.
_IRRELEVANT = {"use_cache", "cache_implementation", "top_k", "top_p", "temperature", "transformers_version"}
OUTPUTS = ("output_scores", "output_logits", "output_attentions", "output_hidden_states")
_IRRELEVANT |= {"return_dict_in_generate", *OUTPUTS}
# For these None means "off". For any other it means "as saved", which is how the stock scripts use it.
_OPTIONAL = {"max_new_tokens", "min_new_tokens", "min_length", "bad_words_ids", "sequence_bias", "max_time"}
_OPTIONAL |= {"forced_bos_token_id", "forced_eos_token_id", "suppress_tokens", "begin_suppress_tokens", "stop_strings"}
_OPTIONAL |= {"no_repeat_ngram_size", "encoder_no_repeat_ngram_size", "repetition_penalty", "top_k", "top_p", "min_p"}
_OPTIONAL |= {"encoder_repetition_penalty", "exponential_decay_length_penalty", "renormalize_logits", "guidance_scale"}
# Seq2SeqTrainer writes these into the model's settings, so a set value need not be a request.
NEUTRAL = {
    **dict.fromkeys(("do_sample", "early_stopping", "remove_invalid_values"), False),
    **dict.fromkeys(("no_repeat_ngram_size", "encoder_no_repeat_ngram_size", "synced_gpus"), 0),
    **dict.fromkeys(("diversity_penalty", "epsilon_cutoff", "eta_cutoff"), 0),
    **dict.fromkeys(("typical_p", "repetition_penalty", "encoder_repetition_penalty", "num_beam_groups"), 1),
    **dict.fromkeys(("assistant_lookbehind", "target_lookbehind"), 10),
    "assistant_confidence_threshold": 0.4,
    "num_assistant_tokens": 20,
    "num_assistant_tokens_schedule": "constant",
}


def _is_known(name: str) -> bool:
    from transformers import GenerationConfig

    return name in vars(GenerationConfig())


def meant(keywords: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if value is not None or name in _OPTIONAL}


def length_bound(source_length: int) -> int:
    """The paper allows the source's length plus 50 tokens; long sources need room in proportion."""
    return max(source_length + 50, 2 * source_length)


@dataclass(frozen=True)
class Request:
    """All settings of one call, in falling priority: keywords, a passed GenerationConfig, the model's."""

    settings: dict[str, Any]
    asked: dict[str, Any]
    margin: float = math.inf  # see SearchSettings; `generate()` has no such setting

    @classmethod
    def resolve(cls, saved: object, passed: object, keywords: dict[str, Any]) -> "Request":
        asked = {**_set_fields(passed if passed is not saved else None), **meant(keywords)}
        settings = {**_set_fields(saved), **asked}
        return cls({name: value for name, value in settings.items() if value is not None}, asked)

    def uncovered(self) -> list[str]:
        """The names of the settings that our own search cannot honour."""
        names = [
            name
            for name, value in self.settings.items()
            if name not in _COVERED
            and name not in _IRRELEVANT
            and not (isinstance(value, int | float | str) and value == NEUTRAL.get(name))
            and (name in self.asked or _is_known(name))  # any other is a user's own note in generation_config.json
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
            margin=self.margin,
        )

    def bounds(self, source_lengths: list[int], ceiling: int | None) -> list[int]:
        """The most new tokens for each source. A caller's limit replaces our bound; a saved one caps it."""
        limit = _token_limit(self.settings) or DEFAULT_MAX_LENGTH - 1
        least = limit if _token_limit(self.asked) else self.min_tokens + 1
        bounds = [min(max(length_bound(length), least), limit) for length in source_lengths]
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


def _set_fields(config: object) -> dict[str, Any]:
    fields = {} if config is None else vars(config)
    return {name: value for name, value in fields.items() if value is not None and not name.startswith("_")}


def _token_limit(settings: dict[str, Any]) -> int | None:
    """As in transformers, max_new_tokens outranks max_length, wherever each was set."""
    if settings.get("max_new_tokens") is not None:
        limit = settings["max_new_tokens"]
    elif "max_length" in settings:
        limit = settings["max_length"] - 1  # it counts the start token
    else:
        return None
    if limit < 1:
        raise ValueError("max_new_tokens must be at least 1, and max_length at least 2.")
    return limit
