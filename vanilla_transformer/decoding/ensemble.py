"""Several models that search together, by the mean of their probabilities. This runs on torch."""

import math
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from ..errors import UserError
from ..io.directions import directions_of, name_of
from ..io.languages import closeness
from ..io.vocabulary import target_vocabulary
from ..model.beam import Beam, Hypothesis
from ..model.request import Request
from .batches import padded
from .inference import load_for_inference
from .network import Network
from .torch_decoder import Rows, TorchDecoder


def _mixed(logits: Sequence[Tensor]) -> Tensor:
    return torch.stack([own.float().log_softmax(-1) for own in logits]).logsumexp(0) - math.log(len(logits))


class _EnsembleDecoder(TorchDecoder):
    def __init__(self, models: Sequence[Any]) -> None:
        super().__init__(models[0])
        self.models = models

    @torch.inference_mode()
    def search_with(
        self, sources: Rows, request: Request, kinds: Sequence[Callable[..., Any]] = ()
    ) -> list[list[Hypothesis]]:
        (input_ids, real), settings = padded(sources, self.model), request.search_settings()
        bounds = map(min, zip(*(model._bounds(real, request) for model in self.models), strict=True))
        beams = [kind(bound, settings) for kind, bound in zip(kinds or [Beam] * len(sources), bounds, strict=True)]
        steppers = [model.runner.start_decoding(model, input_ids, real, settings.beam_size) for model in self.models]
        together = SimpleNamespace(
            step=lambda tokens, parents: _mixed([stepper.step(tokens, parents) for stepper in steppers]),
            keep=lambda sentences: [stepper.keep(sentences) for stepper in steppers],
        )
        return self.model.runner.search(together, beams, real.device)

    def _stock_search(self, sources: Rows, request: Request) -> list[list[Hypothesis]]:
        raise UserError(f"An ensemble cannot search with {', '.join(request.uncovered())}.")

    def forced_pass(self, sources: Rows, targets: Rows, attend: bool) -> Any:
        outputs = [TorchDecoder(model).forced_pass(sources, targets, attend) for model in self.models]
        attention = [layer for output in outputs for layer in output.cross_attentions or ()]
        return SimpleNamespace(logits=_mixed([output.logits for output in outputs]), cross_attentions=attention)


class Ensemble(Network):
    """The first model gives the settings of the search, and stands for all where one is needed."""

    def __init__(
        self, names: Sequence[str], backend: str | None, precision: str, device: Any, cuda_graphs: bool
    ) -> None:
        first = Network.from_name(names[0], "torch", precision, device, cuda_graphs)
        super().__init__(first.loaded, backend)
        if first._int8 or self._backend == "native":
            raise UserError("An ensemble runs on torch; leave out the native backend and int8.")
        members = [
            self.loaded(),
            *(load_for_inference(name, precision.lower(), device, cuda_graphs) for name in names[1:]),
        ]
        for name, member in zip(names[1:], members[1:], strict=True):
            _require_alike(names[0], members[0], name, member)
        self._backend, self._models = "torch", [model for model, _ in members]

    def on_torch(self) -> TorchDecoder:
        return _EnsembleDecoder(self._models)


def _require_alike(first_name: str, first: tuple[Any, Any], name: str, other: tuple[Any, Any]) -> None:
    members, both = (first, other), f"{first_name} and {name}"
    ours, theirs = ((own.get_vocab(), target_vocabulary(own), model.config.vocab_size) for model, own in members)
    if ours != theirs:
        raise UserError(
            f"{both} have different tokenizers, so they cannot form an ensemble. Train them on the same corpus, with "
            "the same --valid and different seeds."
        )
    directions = [sorted(directions_of(model.config)) for model, _ in members]
    languages = [[language for direction in own for language in direction] for own in directions]
    pairs = zip(*languages, strict=False)
    if len(languages[0]) != len(languages[1]) or not all(closeness(*pair) for pair in pairs if all(pair)):
        listed = " and ".join(", ".join(map(name_of, own)) for own in directions)
        raise UserError(f"{both} translate {listed}, so they cannot form an ensemble.")
