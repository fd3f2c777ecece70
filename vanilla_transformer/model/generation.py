"""The plain decoding step of `generate()`, and the form of its output."""

from typing import Any

import torch
from torch import Tensor

from .beam import Hypothesis, SearchSettings
from .huggingface_calls import new_cache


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
