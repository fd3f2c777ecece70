"""Whether the files of a model's folder are whole and belong together. Needs no torch."""

import json
import zlib
from pathlib import Path
from typing import Any

from ..model.beam import MAX_LENGTH_PENALTY

_COUNTS = "num_beams", "num_return_sequences", "max_length", "max_new_tokens", "min_length", "min_new_tokens"
_MOST_SPARE_ROWS = 128  # an embedding matrix may be padded to a multiple of 8 or more


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"its {path.name} is damaged or cut short ({error}).") from None
    if not isinstance(content, dict):
        raise ValueError(f"its {path.name} is damaged: it holds no settings.")
    return content


def require_search_settings(settings: dict[str, Any]) -> None:
    """`settings` are those of generation_config.json."""
    for name in ("decoder_start_token_id", "eos_token_id"):
        if not isinstance(settings.get(name), int | list):
            raise ValueError(f"its generation_config.json lacks a number for {name}, which config.json has.")
    for name in _COUNTS:
        if (value := settings.get(name)) is not None and not (type(value) is int and value >= ("min" not in name)):
            raise ValueError(f"in its generation_config.json, {name} must be a count, but is {value!r}.")
    if (
        not isinstance(value := settings.get("length_penalty") or 0, int | float)
        or not abs(value) <= MAX_LENGTH_PENALTY
    ):
        raise ValueError(
            f"in its generation_config.json, length_penalty must be a number within ±{MAX_LENGTH_PENALTY}, "
            f"but is {value!r}."
        )


def vocabulary_checksum(tokenizer: Any, size: int) -> str:
    """Of the first `size` tokens, so that more can be added."""
    tokens = tokenizer.convert_ids_to_tokens(list(range(size)))
    return f"{size}:{zlib.crc32(json.dumps(tokens).encode()):08x}"


def require_own_tokenizer(config: Any, tokenizer: Any) -> None:
    """Of a model that `train` made without a checksum, only the size is known."""
    size = config.source_vocab_size or config.vocab_size
    if len(tokenizer) > size:
        raise ValueError(
            "its tokenizer has more tokens than the model: tokenizer.json is another model's, or you added some and "
            "must call resize_token_embeddings."
        )
    if checksum := getattr(config, "vocabulary_checksum", None):
        is_foreign = vocabulary_checksum(tokenizer, int(checksum.partition(":")[0])) != checksum
    else:
        spare = size - len(tokenizer)
        is_foreign = getattr(config, "longest_source", None) and spare > _MOST_SPARE_ROWS * (size % 8 == 0)
    if is_foreign:
        raise ValueError(
            "its tokenizer.json is another model's. If you trained with it, set vocabulary_checksum and "
            "longest_source to null in config.json."
        )
