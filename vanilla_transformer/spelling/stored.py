"""Where the rules stand in tokenizer.json: before the one step that our tokenizers have always had."""

import json
from collections.abc import Sequence

import tokenizers
from tokenizers import normalizers
from tokenizers.normalizers import Normalizer

from ..io.vocabulary import Tokenizer
from .rules import marks_in, needed_marks, removal

_PREPEND = {"type": "Prepend", "prepend": " "}  # the first word is spelt like any other


def normaliser_with(rules: Sequence[Normalizer]) -> Normalizer:
    return normalizers.Sequence([*rules, normalizers.Prepend(" ")])


def stored_rules(tokenizer: Tokenizer) -> list[Normalizer] | None:
    """The list is empty for a tokenizer of ours that has none. None is for any other kind, such as Marian's."""
    normaliser = getattr(getattr(tokenizer, "backend_tokenizer", None), "normalizer", None)
    if normaliser is None:
        return None
    state = json.loads(normaliser.__getstate__())
    *steps, last = state.get("normalizers") or [state]
    if last != _PREPEND:
        return None
    has_rules = any(step["type"] in ("NFC", "NFD") for step in steps)
    return [normaliser[index] for index in range(len(steps))] if has_rules else []


def store_rules(tokenizer: Tokenizer, rules: Sequence[Normalizer]) -> None:
    tokenizer.backend_tokenizer.normalizer = normaliser_with(rules)  # type: ignore[attr-defined]


def keep_marks_of(texts: Sequence[str], tokenizer: Tokenizer, byte_characters: str) -> None:
    """Before fine-tuning: a corpus may need vowel points or joiners that the model's first one did not."""
    rules = stored_rules(tokenizer)
    if rules:
        known = needed_marks({*"".join(tokenizer.get_vocab()), *byte_characters})
        kept = {mark for mark in known if mark in rules[0].normalize_str(f"ب{mark}")}
        store_rules(tokenizer, [removal(kept.union(marks_in(texts))), *rules[1:]])


def bare_copy(tokenizer: Tokenizer, keeps_rules: bool) -> tokenizers.Tokenizer:
    """The library's own object, without any padding or truncation that an earlier call left on."""
    backend = tokenizer.backend_tokenizer  # type: ignore[attr-defined]
    state = json.loads(backend.to_str()) | {"padding": None, "truncation": None}
    if not keeps_rules and stored_rules(tokenizer):
        state["normalizer"] = _PREPEND
    copy = tokenizers.Tokenizer.from_str(json.dumps(state))
    copy.encode_special_tokens = backend.encode_special_tokens
    return copy


class TargetEncoder:
    """Token ids for translations. They skip the rules, so that a model writes just what its corpus does."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._bare = bare_copy(tokenizer, keeps_rules=False) if stored_rules(tokenizer) is not None else None

    def __call__(self, texts: Sequence[str]) -> list[list[int]]:
        if self._bare:
            return [encoding.ids for encoding in self._bare.encode_batch_fast(texts)]
        return self._tokenizer(text_target=list(texts), verbose=False)["input_ids"] if texts else []
