"""Builds the model that a run starts from."""

from collections import Counter
from typing import Any

import numpy as np
import psutil
import torch
from transformers import PreTrainedTokenizerBase

from vanilla_transformer.errors import UserError
from vanilla_transformer.hub.checks import vocabulary_checksum
from vanilla_transformer.io.vocabulary import may_be_rare, rare_in_vocabulary
from vanilla_transformer.model.translation_model import TranslationModel
from vanilla_transformer.text.frames import regular_frames
from vanilla_transformer.text.language_tags import LANGUAGE_TAG

from ..corpus.batching import Sentences, TokenPairs
from ..corpus.tokenizer import BYTE_TOKENS
from .plan import Plan
from .starting_point import DEPTHS
from .weight_transfer import for_fewer_layers, for_new_vocabulary

_FRAME_SAMPLE = 5000  # sources


def _token_ids(tokenizer: PreTrainedTokenizerBase) -> dict[str, int]:
    """A tokenizer without a start token starts with its padding, as T5 does."""
    start = tokenizer.pad_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id
    ids = {"pad_token_id": tokenizer.pad_token_id, "eos_token_id": tokenizer.eos_token_id}
    return ids | {"bos_token_id": start, "decoder_start_token_id": start}


def _rare_characters(tokenizer: PreTrainedTokenizerBase, sources: Sentences) -> set[str]:
    """Fewer than one in 2,000 sources has them, and fewer than 100 in all."""
    vocab, seen = tokenizer.get_vocab(), Counter[str]()
    counts = sources.counts(len(tokenizer)).tolist()
    for token in vocab.keys() - {*BYTE_TOKENS, *tokenizer.all_special_tokens}:
        seen.update(dict.fromkeys(token, counts[vocab[token]]))
    return {character for character in may_be_rare(vocab) if seen[character] < min(100, len(sources.lengths) / 2000)}


def _frames(tokenizer: PreTrainedTokenizerBase, sources: Sentences) -> set[str]:
    rows = np.unique(np.linspace(0, len(sources.lengths) - 1, _FRAME_SAMPLE, dtype=int))
    texts = tokenizer.batch_decode([row.tolist() for row in sources.take(rows)], skip_special_tokens=True)
    return regular_frames([LANGUAGE_TAG.sub("", text) for text in texts])


def _config_settings(plan: Plan, tokenizer: PreTrainedTokenizerBase, pairs: TokenPairs) -> dict[str, Any]:
    start, sources = plan.start, pairs.source
    directions, vocab = start.model_directions, tokenizer.get_vocab()
    settings = {
        **(start.parent.config.to_dict() if start.parent else {}),
        **plan.recipe.select(plan.architecture.dropouts),
    }
    usual_target = settings.get("target_lang")
    for name, languages in zip(("source_lang", "target_lang"), zip(*directions, strict=True), strict=True):
        settings[name] = languages[0] if len(set(languages)) == 1 else None
    if start.known[1:] and directions == start.known:  # an imported model may have a usual one among its targets
        settings["target_lang"] = usual_target
    settings["directions"] = list(map(list, directions)) if directions[1:] else None
    characters = sources.spelt_in_bytes([vocab[token] for token in BYTE_TOKENS if token in vocab])
    longest, rare = int(sources.lengths.max()), _rare_characters(tokenizer, sources)
    if start.kept_tokenizer:
        before = settings["rare_characters"]
        rare &= rare_in_vocabulary(tokenizer) if before is None else set(before)
        characters.update(settings["byte_characters"])
        longest = settings["longest_source"] and max(settings["longest_source"], longest)
    else:
        settings |= {"vocab_size": len(tokenizer), **_token_ids(tokenizer)}
        settings["vocabulary_checksum"] = vocabulary_checksum(tokenizer, len(tokenizer))
        settings |= {"source_vocab_size": len(tokenizer)} if settings.get("source_vocab_size") else {}
    settings |= {name: getattr(plan.recipe.model, name) for name in DEPTHS}
    settings["known_frames"] = sorted(_frames(tokenizer, sources).union(settings.get("known_frames") or ()))
    settings["alignment_heads"] = None  # they are chosen when training ends
    settings["rare_characters"] = "".join(sorted(rare))
    return settings | {"longest_source": longest, "byte_characters": "".join(sorted(characters))}


def _require_room(model_class: Any, config: Any, device: torch.device) -> None:
    """Each weight takes 4 bytes, and on a CPU its gradient and the optimiser take at least 8 more."""
    with torch.device("meta"):
        count = model_class(config).num_parameters()
    needed, memory = count * (12 if device.type == "cpu" else 4), psutil.virtual_memory().total
    if needed > memory:
        raise UserError(
            f"A model of {count:,} parameters needs over {needed / 1e9:,.0f} GB, and this machine has "
            f"{memory / 1e9:,.0f}; lower d_model, d_ff, vocab_size or the number of layers."
        )


def build_model(
    plan: Plan, tokenizer: PreTrainedTokenizerBase, pairs: TokenPairs, is_resumed: bool, device: torch.device
) -> TranslationModel:
    """The weights of a resumed run come from its checkpoint."""
    start, recipe, kind = plan.start, plan.recipe, plan.architecture
    settings = _config_settings(plan, tokenizer, pairs)
    weights = start.parent.state_dict() if start.parent and not is_resumed else None
    if weights and start.transfers:
        weights = for_new_vocabulary(start.parent, start.parent_tokenizer, tokenizer)
    if not start.ready:
        _require_room(kind.model_class, kind.config(recipe, **settings), device)
    torch.manual_seed(recipe.optimisation.seed)
    model = start.ready or kind.model_class(kind.config(recipe, **settings))
    if start.ready:
        if not start.kept_tokenizer:
            model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
            model.generation_config.update(**_token_ids(tokenizer), bad_words_ids=None)
        model.config.update(settings)
        model.name_or_path = str(plan.job.output)
    if weights:
        model.load_state_dict(for_fewer_layers(weights, model) if start.student else weights)
    for name in ("bad_words_ids", "renormalize_logits") if start.kept_tokenizer else ():
        # An imported model must never give its start token.
        setattr(model.generation_config, name, getattr(start.parent.generation_config, name))
    start.parent = None  # its memory is needed now
    # Smoothed labels leave enough probability on ending at once for an empty translation to win a beam search.
    model.generation_config.min_length = 2
    if recipe.run.beam_size > 1:  # transformers refuses to save a length penalty without a beam
        model.generation_config.update(num_beams=recipe.run.beam_size, length_penalty=float(recipe.run.length_penalty))
    return model
