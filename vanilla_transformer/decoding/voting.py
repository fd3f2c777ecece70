"""Lets datastores vote in a search or a forced pass on torch, as `engine/datastore.py` describes."""

import contextlib
import threading
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from ..engine.datastore import ABSTAINS, Datastores
from ..model.beam import SearchSettings
from ..model.search import Stepper
from ..model.translation_model import TranslationModel


@contextlib.contextmanager
def recorded_states(model: TranslationModel) -> Iterator[list[Tensor]]:
    """Collects what the output layer reads. The hook also makes the fast paths give it whole, padded tensors."""
    states, thread = list[Tensor](), threading.get_ident()  # others may be running the same model

    def record(_module: object, inputs: tuple[Tensor, ...]) -> None:
        if threading.get_ident() == thread:
            states.append(inputs[0])

    with model.lm_head.register_forward_pre_hook(record):
        yield states


def stacked(stores: Datastores, device: torch.device) -> list[Tensor]:
    """The keys, biases and tokens of several sentences, padded with entries of no weight."""
    empty = [field[:0] for field in next(filter(None, stores))]
    fields = zip(*(map(torch.from_numpy, store or empty) for store in stores), strict=True)
    return [
        pad_sequence(list(own), True, fill).to(device) for own, fill in zip(fields, (0, -torch.inf, 0), strict=True)
    ]


def voted(logits: Tensor, states: Tensor, stores: list[Tensor], settings: SearchSettings, may_end: Tensor) -> Tensor:
    """Gives log-probabilities, (sentences, rows, vocabulary). `may_end` says for each row if the end is allowed."""
    keys, biases, tokens = stores
    forbidden = torch.zeros(logits.shape[1:], dtype=torch.bool, device=logits.device)
    forbidden[:, settings.end_token] = ~may_end
    forbidden[:, list(settings.banned_tokens)] = True
    weights = (F.normalize(states.float(), dim=2) @ keys.mT + biases[:, None]).exp()
    places = tokens[:, None].expand_as(weights).long()
    of_model = 1 + weights.where(places == ABSTAINS, 0).sum(2, keepdim=True)
    votes = torch.zeros_like(logits, dtype=torch.float32)
    votes.scatter_add_(2, places.clamp(min=0), weights.where(places != ABSTAINS, 0) / of_model)
    votes.masked_fill_(forbidden, 0)
    logits = logits.float().masked_fill(forbidden, -torch.inf) if settings.renormalize else logits.float()
    return torch.logaddexp(logits.log_softmax(2), votes.log()) - votes.sum(2, keepdim=True).log1p()


class VotingStepper:
    """A `Stepper`. `states` are those that `recorded_states` collects while `stepper` runs."""

    def __init__(self, stepper: Stepper, states: list[Tensor], stores: list[Tensor], settings: SearchSettings) -> None:
        self.stepper, self.states, self.stores, self.settings, self.length = stepper, states, stores, settings, 0

    def step(self, tokens: Tensor, parents: Tensor) -> Tensor:
        logits = self.stepper.step(tokens, parents)
        states = self.states.pop()[:, -1].unflatten(0, tokens.shape)
        may_end = tokens.new_full(tokens.shape[1:], self.length >= self.settings.min_tokens, dtype=torch.bool)
        self.length += 1
        return voted(logits, states, self.stores, self.settings, may_end)

    def keep(self, sentences: list[int]) -> None:
        self.stepper.keep(sentences)
        self.stores = [field[sentences] for field in self.stores]
