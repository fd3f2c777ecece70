"""Runs a model over given translations, for the probability of each token and for what it attended to."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..errors import UserError
from ..model.search import SearchSettings
from ..model.translation_model import TranslationModel
from .batches import length_sorted_batches, padded

# All logits of a batch exist at once.
_BATCH_SENTENCES = 16


class Examined(NamedTuple):
    """`attention` is (target, source), the mean of all layers and heads. Row t is the step that writes token t."""

    log_probs: list[float]
    attention: Tensor | None


@torch.inference_mode()
def forced_pass(
    model: TranslationModel, sources: Sequence[Sequence[int]], targets: Sequence[Sequence[int]], attend: bool
) -> Any:
    input_ids, attention_mask = padded(sources, model)
    labels, real = padded(targets, model)
    return model(
        input_ids=input_ids,
        attention_mask=attention_mask,
        decoder_input_ids=model.prepare_decoder_input_ids_from_labels(labels),
        decoder_attention_mask=real,
        output_attentions=attend,
        return_dict=True,
    )


def require_attention(model: TranslationModel, purpose: str) -> None:
    if not model.config.attends_to_source:
        raise UserError(f"This model has no attention, which {purpose} needs: it reads one context vector.")


def _diagonal(target_length: int, source_length: int) -> Tensor:
    """To place tags without attention, we assume that words keep their order."""
    places = torch.linspace(0, source_length - 1, target_length)[:, None]
    return (places - torch.arange(source_length)).abs().neg().softmax(1)


@torch.inference_mode()
def examine(
    model: TranslationModel,
    sources: Sequence[Sequence[int]],
    targets: Sequence[Sequence[int]],
    settings: SearchSettings | None = None,
    attend: bool = False,
) -> list[Examined]:
    """With the search's `settings`, the probabilities are those that it saw."""
    results = {}
    lengths = [max(len(source), len(target)) for source, target in zip(sources, targets, strict=True)]
    for batch in length_sorted_batches(lengths, _BATCH_SENTENCES):
        output = forced_pass(model, [sources[i] for i in batch], [targets[i] for i in batch], attend)
        attention = torch.cat(output.cross_attentions, 1).float().mean(1) if output.cross_attentions else None
        for row, index in enumerate(batch):
            target = torch.tensor(targets[index], device=model.device)
            logits = output.logits[row, : len(target)].float()
            scores = logits.gather(1, target[:, None])[:, 0]
            if settings and settings.renormalize:
                logits[:, list(settings.banned_tokens)] = -torch.inf
                logits[: min(settings.min_tokens, len(target) - 1), settings.end_token] = -torch.inf
            weights = None
            if attend:
                shape = len(target), len(sources[index])
                weights = _diagonal(*shape) if attention is None else attention[row, : shape[0], : shape[1]].cpu()
            results[index] = Examined((scores - logits.logsumexp(1)).tolist(), weights)
    return [results[index] for index in range(len(sources))]
