"""Finds what a model attends to in one sentence, word by word."""

import numpy as np
import regex
import torch
from torch import Tensor

from ..decoding.text_search import TextSearch
from ..decoding.torch_decoder import TorchDecoder
from ..errors import UserError
from ..io.languages import LETTER
from ..pictures.kinds import AttentionMap
from ..pictures.maps import AttentionMaps
from .links import token_ranges

MAX_TOKENS = 150
START, END = "<s>", "</s>"
_CONTINUES = regex.compile(rf"{LETTER}['’]?{LETTER}|{LETTER}['’]$")
# Labels, and a (words, tokens) matrix that is 1 where a token is part of a word.
_Words = tuple[list[str], np.ndarray]


def _words(search: TextSearch, ids: list[int], text: str, is_source: bool = False) -> _Words:
    words: list[list[int]] = []
    word_of = []
    for token, (start, end) in zip(ids, token_ranges(search.tokenizer, ids, text, is_source), strict=True):
        if token == search.tokenizer.eos_token_id:
            break
        is_blank = bool(words) and not text[slice(*words[-1])].strip()
        if words and (start < words[-1][1] or is_blank or (start == words[-1][1] and _joined(text, start, end))):
            words[-1][1] = max(end, words[-1][1])
        else:
            words.append([start, end])
        word_of.append(len(words) - 1)
    labels = [text[start:end].strip() or "<unk>" for start, end in words] + [END] * (len(word_of) < len(ids))
    word_of += [len(words)] * (len(ids) - len(word_of))
    return labels, (np.arange(len(labels))[:, None] == np.array(word_of)).astype(np.float32)


def _joined(text: str, start: int, end: int) -> bool:
    return start < end and bool(_CONTINUES.match(text, start - 1, end))


def _by_word(layers: tuple[Tensor, ...], queries: _Words, keys: _Words) -> AttentionMap:
    """A word gets the sum of what its tokens get, and gives the mean of what they give."""
    (query_words, in_query), (key_words, in_key) = queries, keys
    weights = in_query / in_query.sum(1, keepdims=True) @ torch.cat(layers).float().cpu().numpy() @ in_key.T
    return AttentionMap(query_words, key_words, weights)


def attention_maps(search: TextSearch, text: str, translation: str | None, tag: str) -> AttentionMaps:
    search.require_attention("a picture")
    source = " ".join(text.split())
    if not source or (translation is not None and not translation.strip()):
        raise UserError("There is no text to show the attention of.")
    (source_ids,) = search.encode_sources([source := f"{tag} {source}".strip()])
    search.require_short(source, source_ids, "a picture", MAX_TOKENS)
    if translation is None:
        best = search.best([source], 1)[0][0]
        translation, target_ids = best.text, best.tokens
    else:
        translation = " ".join(translation.split())
        (target_ids,) = search.encode_targets([translation])
        search.require_short(translation, target_ids, "a picture", MAX_TOKENS)
    output = TorchDecoder(search.model.on_torch()[0]).forced_pass([source_ids], [target_ids], attend=True)
    if not output.cross_attentions:
        raise UserError("This model's attention modules give no weights to draw.")

    words, written = _words(search, source_ids, source, is_source=True), _words(search, target_ids, translation)
    # The decoder reads the start token, and then what it has written so far.
    read_words, in_read = _words(search, target_ids[:-1], translation)
    in_read = np.pad(in_read, (1, 0))
    in_read[0, 0] = 1
    read = [START, *read_words], in_read
    return AttentionMaps(
        source,
        translation,
        _by_word(output.encoder_attentions, words, words) if output.encoder_attentions else None,
        _by_word(output.decoder_attentions, read, read) if output.decoder_attentions else None,
        _by_word(output.cross_attentions, written, words),
    )
