"""The plain decoding step of `generate()`, and the form of its output."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from transformers import LogitsProcessorList
from transformers.generation import GenerateBeamEncoderDecoderOutput

from .beam import Hypothesis, SearchSettings
from .huggingface_calls import new_cache
from .request import OUTPUTS, Request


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


def with_outputs(
    stock: Callable[..., Any],
    input_ids: Tensor,
    real: Tensor,
    request: Request,
    results: list[list[Hypothesis]],
    sequences: Tensor,
) -> Any:
    """Leads the stock greedy search along what our search found, so that asking for scores changes no text.

    Each sentence has a row for each beam, as in the stock output. Those beyond its results repeat the last.
    """
    settings, scores = request.search_settings(), []
    beams, count = settings.beam_size, settings.n_best
    led = sequences.unflatten(0, (-1, count))[:, torch.arange(beams).clamp(max=count - 1)].flatten(0, 1)

    def lead(prefixes: Tensor, allowed: Tensor) -> Tensor:
        scores.append(allowed.log_softmax(-1) if settings.renormalize else allowed)
        return torch.full_like(allowed, -math.inf).scatter(1, led[:, prefixes.shape[1], None], 0)

    options = {**request.asked, **{name: request.settings.get(name) for name in OUTPUTS}, "output_logits": True}
    options |= {"num_beams": 1, "num_return_sequences": 1, "length_penalty": 1.0, "return_dict_in_generate": True}
    options |= {"max_length": led.shape[1], "max_new_tokens": None, "logits_processor": LogitsProcessorList([lead])}
    options.pop("cache_implementation", None)
    output = stock(input_ids.repeat_interleave(beams, 0), attention_mask=real.repeat_interleave(beams, 0), **options)
    if beams > 1 and not settings.renormalize:
        scores = [own - logits.logsumexp(-1, True) for own, logits in zip(scores, output.logits, strict=True)]
    fields: dict[str, Any] = dict(
        output, sequences=sequences, scores=tuple(scores) if options["output_scores"] else None
    )
    fields["logits"] = output.logits if request.settings.get("output_logits") else None
    if beams == 1:
        return type(output)(**fields)
    for name in fields.keys() & {"encoder_attentions", "encoder_hidden_states"}:
        fields[name] = tuple(layer[::beams] for layer in fields[name])
    indices = torch.full_like(sequences[:, 1:], -1)
    final = torch.full((len(sequences),), -math.inf, device=sequences.device)
    for sentence, hypotheses in enumerate(results):
        for rank, hypothesis in enumerate(hypotheses):
            indices[sentence * count + rank, : len(hypothesis.tokens)] = sentence * beams + rank
            final[sentence * count + rank] = hypothesis.score
    return GenerateBeamEncoderDecoderOutput(
        **fields, beam_indices=indices, sequences_scores=final if options["output_scores"] else None
    )
