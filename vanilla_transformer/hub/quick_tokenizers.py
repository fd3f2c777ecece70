"""Our own tokenizers and Marian's, without transformers. Each has the few methods of theirs that translating uses."""

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ..io.vocabulary import Tokenizer

# With any of these, transformers does more than the files of the vocabulary say.
_EXTRAS = ("clean_up_tokenization_spaces", "add_bos_token", "add_eos_token", "add_prefix_space", "sp_model_kwargs")
_LANGUAGE_CODE = re.compile(r"(>>.*?<<)?(.*)", re.DOTALL)


class _BytePairs:
    def __init__(self, folder: Path, settings: dict[str, Any]) -> None:
        import tokenizers

        self.backend_tokenizer = tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = settings.get("split_special_tokens", False)
        self.model_max_length, self.get_vocab, self.decode = (
            settings["model_max_length"],
            tokenizer.get_vocab,
            tokenizer.decode,
        )
        self.eos_token_id, self.unk_token_id = (
            tokenizer.token_to_id(settings[f"{name}_token"]) for name in ("eos", "unk")
        )
        self.all_special_ids = [index for index, token in tokenizer.get_added_tokens_decoder().items() if token.special]

    def __len__(self) -> int:
        return self.backend_tokenizer.get_vocab_size()

    def __call__(self, text: Any = None, text_target: Any = None, add_special_tokens: bool = True, **_: Any) -> Any:
        texts = text or text_target
        if len(texts) == 1:  # not worth waking the library's threads
            return {"input_ids": [self.backend_tokenizer.encode(texts[0], add_special_tokens=add_special_tokens).ids]}
        encodings = self.backend_tokenizer.encode_batch_fast(texts, add_special_tokens=add_special_tokens)
        return {"input_ids": [encoding.ids for encoding in encodings]}

    def convert_ids_to_tokens(self, ids: Sequence[int]) -> list[Any]:
        return list(map(self.backend_tokenizer.id_to_token, ids))


class _SentencePieces:
    def __init__(self, folder: Path, settings: dict[str, Any]) -> None:
        from sentencepiece import SentencePieceProcessor

        self._special = {token["content"]: int(index) for index, token in settings["added_tokens_decoder"].items()}
        if set(self._special) != {settings[f"{name}_token"] for name in ("eos", "unk", "pad")}:
            raise ValueError("it has added tokens")
        self._source, self._target = (
            SentencePieceProcessor(str(folder / f"{side}.spm")) for side in ("source", "target")
        )
        self.separate_vocabs, self.model_max_length = settings.get("separate_vocabs"), settings["model_max_length"]
        self.encoder = self.target_encoder = json.loads((folder / "vocab.json").read_bytes())
        if self.separate_vocabs:
            self.target_encoder = json.loads((folder / "target_vocab.json").read_bytes())
        self._names = {index: token for token, index in (*self.target_encoder.items(), *self._special.items())}
        self._unknown, self.all_special_ids = settings["unk_token"], list(self._special.values())
        self.eos_token_id, self.unk_token_id = self._special[settings["eos_token"]], self._special[self._unknown]
        self._at_special = re.compile(f"({'|'.join(map(re.escape, self._special))})")

    def __len__(self) -> int:
        return len(self.get_vocab())

    def get_vocab(self) -> dict[str, int]:
        return self.encoder | self._special

    def _encode(self, text: str, model: Any, ids: dict[str, int]) -> list[int]:
        pieces: list[str] = []
        for part in filter(None, self._at_special.split(text)):
            code, rest = _LANGUAGE_CODE.findall(part)[0]
            pieces += [part] if part in self._special else [code] * bool(code) + model.encode(rest, out_type=str)
        return [self._special.get(piece, ids.get(piece, ids[self._unknown])) for piece in pieces]

    def __call__(self, text: Any = None, text_target: Any = None, add_special_tokens: bool = True, **_: Any) -> Any:
        side = (self._source, self.encoder) if text else (self._target, self.target_encoder)
        ending = [self.eos_token_id] * add_special_tokens
        return {"input_ids": [self._encode(one, *side) + ending for one in text or text_target]}

    def convert_ids_to_tokens(self, ids: Sequence[int]) -> list[str]:
        return [self._names.get(index, self._unknown) for index in ids]

    def decode(self, ids: Sequence[int], skip_special_tokens: bool) -> str:
        kept = [index for index in ids if not (skip_special_tokens and index in self.all_special_ids)]
        model = self._target if self.separate_vocabs else self._source
        return model.decode_pieces(self.convert_ids_to_tokens(kept)).replace("▁", " ").strip()


_KINDS: dict[str, Callable[[Path, dict[str, Any]], Any]] = {
    "TokenizersBackend": _BytePairs,
    "PreTrainedTokenizerFast": _BytePairs,
    "MarianTokenizer": _SentencePieces,
}


def quick_tokenizer(folder: Path) -> Tokenizer:
    """It takes lists of texts only. Any other kind of tokenizer raises an error."""
    settings = json.loads((folder / "tokenizer_config.json").read_bytes())
    if any(map(settings.get, _EXTRAS)):
        raise ValueError("it has settings that only transformers knows")
    return _KINDS[settings["tokenizer_class"]](folder, settings)
