"""A trained model's weights, for a model with another vocabulary or fewer layers."""

import re

import torch
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from vanilla_transformer.io.languages import BYTE_TOKEN
from vanilla_transformer.io.vocabulary import target_vocabulary
from vanilla_transformer.model.translation_model import TranslationModel

_LAYER = re.compile(r"(?<=^(?:en|de)coder\.layers\.)\d+")


def pieces_of(token: str, vocabulary: dict[str, int], unknown: int) -> list[int]:
    """The token itself, or else the longest pieces that spell it, from left to right."""
    if BYTE_TOKEN.fullmatch(token) or token.startswith(">>"):  # their spelling means nothing
        return [vocabulary.get(token, unknown)]
    pieces = []
    while token:
        length = next((length for length in range(len(token), 0, -1) if token[:length] in vocabulary), 0)
        in_bytes = [vocabulary.get(f"<0x{byte:02X}>", unknown) for byte in token[0].encode()]
        pieces += [vocabulary[token[:length]]] if length else in_bytes
        token = token[length or 1 :]
    return pieces


def for_new_vocabulary(
    parent: TranslationModel, before: PreTrainedTokenizerBase, after: PreTrainedTokenizerBase
) -> dict[str, Tensor]:
    """A shared token keeps its row, and a new one gets the mean of its pieces' rows."""
    config, weights = parent.config, parent.state_dict()
    roles = {after.pad_token: config.pad_token_id, after.bos_token: config.decoder_start_token_id}
    tokens = after.convert_ids_to_tokens(range(len(after)))
    for name in filter(re.compile(r"embed_tokens\.weight$|^lm_head\.").search, list(weights)):
        own = before.get_vocab() if name.startswith("encoder.") else target_vocabulary(before)
        vocabulary = {token.replace("▁", " "): index for token, index in own.items()} | own | roles
        rows = [pieces_of(token, vocabulary, before.unk_token_id) for token in tokens]
        weights[name] = torch.stack([weights[name][pieces].mean(0) for pieces in rows])
    return weights


def for_fewer_layers(weights: dict[str, Tensor], student: TranslationModel) -> dict[str, Tensor]:
    """Each stack's layers are taken at even steps, from the first to the last."""

    def teachers(name: str) -> str:
        stack = name.partition(".")[0]
        theirs = len({found[0] for key in weights if key.startswith(stack) and (found := _LAYER.search(key))})
        own = len(getattr(getattr(student, stack), "layers", ()))
        return _LAYER.sub(lambda place: str(round(int(place[0]) * (theirs - 1) / max(1, own - 1))), name)

    return {name: weights[teachers(name)] for name in student.state_dict()}
