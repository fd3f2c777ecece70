"""Searches and forced passes on torch: on any device, for any model and any setting of `generate()`."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from transformers.modeling_outputs import Seq2SeqLMOutput

from ..edits import edited_files
from ..engine.datastore import Datastores
from ..model.beam import Beam, Hypothesis, SearchSettings, length_penalty
from ..model.pipeline_translation import for_rows
from ..model.request import Request
from ..model.search import Stepper, beam_search
from ..model.translation_model import TranslationModel
from .batches import length_sorted_batches, padded, side_by_side
from .decoder import BeamFactory, Heads, Rows
from .voting import VotingStepper, recorded_states, stacked, voted

# All logits of a batch exist at once.
_FORCED_BATCH = 16


class _Forced(NamedTuple):
    """One pair of a forced pass, with a row for each token of its target."""

    place: int
    logits: torch.Tensor
    states: torch.Tensor
    attention: np.ndarray


def _attention(layers: Sequence[torch.Tensor] | None, heads: Heads, row: int, steps: int, length: int) -> torch.Tensor:
    """(heads, steps, length), for one row of a batch. A model without attention is taken to keep the words' order."""
    if not (layers and heads):
        places = torch.linspace(0, length - 1, steps)[:, None]
        return (places - torch.arange(length)).abs().neg().softmax(1).expand(len(heads), -1, -1)
    # A baseline, or a user's own architecture, can have fewer than its config says.
    chosen = [(layers[layer % len(layers)][row], head) for layer, head in heads]
    return torch.stack([weights[head % len(weights), :steps, :length] for weights, head in chosen])


def _unpadded(row: list[int], end_token: int, pad_token: int) -> list[int]:
    if end_token in row:
        return row[: row.index(end_token) + 1]
    while row[1:] and row[-1] == pad_token:  # its length bound stopped it before the other rows
        row.pop()
    return row


class TorchDecoder:
    """A `Decoder`."""

    def __init__(self, model: TranslationModel) -> None:
        self.model = model

    def _needs_generate(self, request: Request) -> bool:
        """Our search is called directly, unless it lacks a setting or the user may have changed `generate()`."""
        is_changed = getattr(self.model.generate, "__func__", None) is not TranslationModel.generate
        return is_changed or bool(edited_files() or request.uncovered())

    def search(
        self, sources: Rows, request: Request, batch_size: int, stores: Datastores = ()
    ) -> list[list[Hypothesis]]:
        is_direct = any(stores) or not self._needs_generate(request)

        def search(batch: list[int]) -> list[list[Hypothesis]]:
            own = [sources[index] for index in batch]
            if not is_direct:
                return self._generate(own, request)
            return self.search_with(own, request, (), [stores[index] for index in batch if stores])

        batches = list(length_sorted_batches([len(source) for source in sources], batch_size))
        # Threads would draw their random numbers in any order, and see each other's hooks come and go.
        found = side_by_side(search, batches, self.model) if is_direct and not any(stores) else map(search, batches)
        best: dict[int, list[Hypothesis]] = {}
        for batch, results in zip(batches, found, strict=True):
            best.update(zip(batch, results, strict=True))
        return [best[index] for index in range(len(sources))]

    @torch.inference_mode()
    def search_with(
        self, sources: Rows, request: Request, factories: Sequence[BeamFactory] = (), stores: Datastores = ()
    ) -> list[list[Hypothesis]]:
        (input_ids, real), settings = padded(sources, self.model), request.search_settings()
        bounds = self._bounds(real, request)
        beams = [make(bound, settings) for make, bound in zip(factories or [Beam] * len(sources), bounds, strict=True)]
        if not any(stores):
            return self.model.runner.search(self._stepper(input_ids, real, settings), beams, real.device)
        with recorded_states(self.model) as states:
            tensors = stacked(stores, real.device)
            stepper = VotingStepper(self._stepper(input_ids, real, settings), states, tensors, settings)
            return beam_search(stepper, beams, real.device)

    def _bounds(self, real: torch.Tensor, request: Request) -> list[int]:
        return self.model._bounds(real, request)

    def _stepper(self, input_ids: torch.Tensor, real: torch.Tensor, settings: SearchSettings) -> Stepper:
        return self.model.runner.start_decoding(self.model, input_ids, real, settings.beam_size)

    def _generate(self, sources: Rows, request: Request) -> list[list[Hypothesis]]:
        input_ids, mask = padded(sources, self.model)
        count = request.settings["num_return_sequences"]
        output = self.model.generate(input_ids, attention_mask=mask, **for_rows(request.asked, len(sources)))
        rows = getattr(output, "sequences", output)[:, 1:].tolist()
        rows = [_unpadded(row, self.model.config.eos_token_id, self.model.config.pad_token_id) for row in rows]
        examined = self.examine([source for source in sources for _ in range(count)], rows, None, heads=())
        hypotheses = [
            Hypothesis(row, sum(log_probs), sum(log_probs) / length_penalty(len(row), request.alpha))
            for row, (log_probs, _) in zip(rows, examined, strict=True)
        ]
        return [hypotheses[start : start + count] for start in range(0, len(rows), count)]

    @torch.inference_mode()
    def forced_pass(self, sources: Rows, targets: Rows, attend: bool) -> Seq2SeqLMOutput:
        input_ids, attention_mask = padded(sources, self.model)
        labels, real = padded(targets, self.model)
        return self.model(
            input_ids=input_ids,
            attention_mask=attention_mask,
            decoder_input_ids=self.model.prepare_decoder_input_ids_from_labels(labels),
            decoder_attention_mask=real,
            output_attentions=attend,
            return_dict=True,
        )

    def _forced(self, sources: Rows, targets: Rows, heads: Heads, with_states: bool) -> Iterator[_Forced]:
        lengths = [max(len(source), len(target)) for source, target in zip(sources, targets, strict=True)]
        for batch in length_sorted_batches(lengths, _FORCED_BATCH):
            with contextlib.ExitStack() as stack:
                states = stack.enter_context(recorded_states(self.model)) if with_states else []
                output = self.forced_pass([sources[i] for i in batch], [targets[i] for i in batch], bool(heads))
            for row, index in enumerate(batch):
                steps = len(targets[index])
                weights = _attention(output.cross_attentions, heads, row, steps, len(sources[index]))
                logits = output.logits[row, :steps].float()
                own = states[0][row, :steps].float() if with_states else logits[:, :0]
                yield _Forced(index, logits, own, weights.float().cpu().numpy())

    @torch.inference_mode()
    def examine(
        self, sources: Rows, targets: Rows, settings: SearchSettings | None, heads: Heads, stores: Datastores = ()
    ) -> list[tuple[list[float], np.ndarray]]:
        results = {}
        for index, logits, states, attention in self._forced(sources, targets, heads, with_states=any(stores)):
            target = torch.tensor(targets[index], device=self.model.device)
            before_end = min(settings.min_tokens, len(target) - 1) if settings else 0
            if settings and stores and stores[index]:
                may_end = torch.arange(len(target), device=target.device) >= before_end
                logits = voted(logits[None], states[None], stacked([stores[index]], target.device), settings, may_end)[
                    0
                ]
            scores = logits.gather(1, target[:, None])[:, 0]
            if settings and settings.renormalize:
                logits[:, list(settings.banned_tokens)] = -torch.inf
                logits[:before_end, settings.end_token] = -torch.inf
            results[index] = (scores - logits.logsumexp(1)).tolist(), attention
        return [results[index] for index in range(len(sources))]

    @torch.inference_mode()
    def states(self, sources: Rows, targets: Rows, settings: SearchSettings) -> list[np.ndarray]:
        results = {one.place: one.states.cpu().numpy() for one in self._forced(sources, targets, (), with_states=True)}
        return [results[index] for index in range(len(sources))]
