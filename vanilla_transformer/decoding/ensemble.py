"""Several models that search together, by the mean of their probabilities. This runs on torch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from transformers import PreTrainedTokenizerBase
from transformers.modeling_outputs import Seq2SeqLMOutput

from ..errors import UserError
from ..io.directions import directions_of, name_of
from ..io.languages import closeness
from ..io.vocabulary import target_vocabulary
from ..model.beam import SearchSettings
from ..model.request import Request
from ..model.search import Stepper
from ..model.translation_model import TranslationModel
from .decoder import Decoder, Rows
from .inference import load_for_inference
from .loaded_model import LoadedModel
from .options import LoadOptions
from .torch_decoder import TorchDecoder

Member = tuple[TranslationModel, PreTrainedTokenizerBase]


def _mixed(logits: Sequence[Tensor]) -> Tensor:
    return torch.stack([own.float().log_softmax(-1) for own in logits]).logsumexp(0) - math.log(len(logits))


@dataclass
class _Together:
    """The members' steppers as one."""

    steppers: Sequence[Stepper]

    def step(self, tokens: Tensor, parents: Tensor) -> Tensor:
        return _mixed([stepper.step(tokens, parents) for stepper in self.steppers])

    def keep(self, sentences: list[int]) -> None:
        for stepper in self.steppers:
            stepper.keep(sentences)


class EnsembleDecoder(TorchDecoder):
    def __init__(self, models: Sequence[TranslationModel]) -> None:
        super().__init__(models[0])
        self.models = models

    def _needs_generate(self, request: Request) -> bool:
        if request.uncovered():
            raise UserError(f"An ensemble cannot search with {', '.join(request.uncovered())}.")
        return False

    def _bounds(self, real: Tensor, request: Request) -> list[int]:
        return list(map(min, zip(*(model._bounds(real, request) for model in self.models), strict=True)))

    def _stepper(self, input_ids: Tensor, real: Tensor, settings: SearchSettings) -> Stepper:
        return _Together([TorchDecoder(model)._stepper(input_ids, real, settings) for model in self.models])

    def forced_pass(self, sources: Rows, targets: Rows, attend: bool) -> Seq2SeqLMOutput:
        outputs = [TorchDecoder(model).forced_pass(sources, targets, attend) for model in self.models]
        logits = _mixed([output.logits for output in outputs])
        return Seq2SeqLMOutput(logits=logits, cross_attentions=outputs[0].cross_attentions)


class Ensemble(LoadedModel):
    """The first model gives the settings of the search, and stands for all where one is needed."""

    def __init__(self, names: Sequence[str], options: LoadOptions) -> None:
        if options.precision == "int8" or options.backend == "native":
            raise UserError("An ensemble runs on torch; leave out the native backend and int8.")
        members = [load_for_inference(name, options) for name in names]
        for name, member in zip(names[1:], members[1:], strict=True):
            _require_alike(names[0], members[0], name, member)
        super().__init__(lambda: members[0], LoadOptions(backend="torch"))
        self._models = [model for model, _ in members]

    def decoder(self, request: Request) -> Decoder:
        return EnsembleDecoder(self._models)


def _require_alike(first_name: str, first: Member, name: str, other: Member) -> None:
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
