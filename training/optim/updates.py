"""One update: accumulation, mixed precision, dropout and the moving average. Only a replay waits for a GPU."""

import copy
import os
import re
import sys
from collections.abc import Sequence

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor, nn

from vanilla_transformer.errors import UserError
from vanilla_transformer.model.translation_model import TranslationModel
from vanilla_transformer.speed.install import speed_up

from ..corpus.batching import MicroBatch, Update
from ..settings.recipes import Recipe
from .gradients import SharedGradients
from .memory import micro_batch_tokens
from .optimisers import Optimisers
from .replay import Replay

# The dropouts of section 5.4
_RAMPED = re.compile(r"(encoder|decoder)(\.layers\.\d+)?\.dropout")
_REPLAY_NUMBER = 2**31  # seeds the dropout of the replay, as if it were a micro-batch


def compute_dtype(precision: str, accelerator: Accelerator) -> torch.dtype:
    """ "auto" follows `accelerate launch --mixed_precision`, or else takes bf16 where the hardware has it."""
    if precision == "auto" and accelerator.mixed_precision in ("bf16", "fp16"):
        precision = accelerator.mixed_precision
    elif precision == "auto":
        is_refused = os.environ.get("ACCELERATE_MIXED_PRECISION") == "no"
        precision = "bf16" if has_bf16(accelerator.device) and not is_refused else "fp32"
    return {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}[precision]


def has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


class SummedLoss(nn.Module):
    """Takes a micro-batch, and gives its summed loss."""

    def __init__(self, model: TranslationModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: MicroBatch, smoothing: float, dtype: torch.dtype, token_dropout: float = 0.0) -> Tensor:
        device = self.model.device
        input_ids, mask, labels = (
            (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=device.type == "cuda")
            for tensor in (batch.input_ids, batch.source_mask, batch.labels)
        )
        half = dtype != torch.float32
        with torch.autocast(device.type, dtype if half else None, enabled=half):
            source, target = (self._blanked(ids, token_dropout) for ids in (input_ids, labels))
            return self.model(
                input_ids=source,
                attention_mask=mask,
                decoder_input_ids=self.model.prepare_decoder_input_ids_from_labels(target),
                labels=labels,
                label_smoothing=smoothing,
                num_items_in_batch=1,
                loss_only=(batch.source_tokens, batch.target_tokens),
            )[0]

    def _blanked(self, ids: Tensor, rate: float) -> Tensor:
        """The padding token never stands for anything else at a real position."""
        if not rate:
            return ids
        return ids.masked_fill(torch.rand(ids.shape, device=ids.device) < rate, self.model.config.pad_token_id)


class Updater:
    """`result` is the model to validate and save: the moving average of `model`, if the recipe has one.

    The embeddings of the `frozen` tokens stay as they are.
    """

    def __init__(
        self,
        model: TranslationModel,
        recipe: Recipe,
        accelerator: Accelerator,
        frozen: Sequence[int] = (),
        replay: Replay | None = None,
    ) -> None:
        self.replay = replay
        self.model, self.recipe, self.accelerator = model.to(accelerator.device), recipe, accelerator
        self.dtype = compute_dtype(recipe.run.precision, accelerator)
        if recipe.run.varlen_attention and (accelerator.device.type != "cuda" or self.dtype == torch.float32):
            raise UserError("varlen_attention needs a CUDA GPU and bf16 or fp16 precision.")
        self.gradients = SharedGradients(model, accelerator.num_processes)
        self.result = copy.deepcopy(model).requires_grad_(False).eval() if recipe.optimisation.moving_average else model
        if recipe.run.gradient_checkpointing:
            # transformers renamed this between 5.17 and 5.27.
            if hasattr(model, "activation_checkpointing_enable"):
                model.activation_checkpointing_enable()
            else:
                model.gradient_checkpointing_enable()
        if recipe.run.micro_batch_tokens is None and accelerator.device.type == "cuda":
            # The card's whole memory and not what is free, so that a resumed run chooses the same.
            own = torch.cuda.get_device_properties(accelerator.device).total_memory
            memory = int(accelerator.gather(torch.tensor([own], device=accelerator.device)).min())
            tokens = micro_batch_tokens(recipe, model.num_parameters(), self.dtype, memory, accelerator.num_processes)
            self.recipe = recipe.changed(micro_batch_tokens=tokens)
        self.pieces = 1  # of each micro-batch; more once memory has run out
        speed_up(model, **recipe.select(["varlen_attention", "compile"]))
        self.loss = accelerator.prepare_model(SummedLoss(model), evaluation_mode=True)  # without its own exchange
        self.ramped = [module for name, module in model.named_modules() if _RAMPED.fullmatch(name)]
        self.optimisers = Optimisers(model, recipe, self.dtype, accelerator.device)
        self.embeddings = model.get_input_embeddings().weight.detach()
        self.frozen = torch.tensor(frozen, dtype=torch.long, device=accelerator.device)
        self.frozen_vectors = self.embeddings[self.frozen]

    def update(self, update: Update, step: int, time_spent: float = 0.0) -> Tensor:
        """Gives [this process's summed loss, 1 if the update was skipped because a gradient was not finite]."""
        while (total := self._accumulate(update, step)) is None:
            self.pieces *= 2
            tokens = max(max(batch.source_tokens, batch.target_tokens) for _, batch in update.micro_batches)
            print(
                f"The device ran out of memory; repeating update {step:,} with micro-batches of half the size, "
                f"about {tokens // self.pieces:,} tokens. Set micro_batch_tokens to start with that.",
                file=sys.stderr,
            )
        self.gradients.add_up()
        skipped = self.optimisers.step(step, time_spent)
        self.embeddings.index_copy_(0, self.frozen, self.frozen_vectors)  # a zero gradient would not stop their decay
        self.model.zero_grad()  # validation needs the memory
        self._move_average(step, skipped)
        return torch.stack([total, skipped])

    def _accumulate(self, update: Update, step: int) -> Tensor | None:
        """Adds up the gradients, and gives the summed loss; None if memory ran out and smaller pieces may help."""
        self.loss.train()
        self.gradients.clear()
        settings = self.recipe.optimisation.label_smoothing, self.dtype, self._ramp_dropout(update.epochs_done)
        total = torch.zeros((), device=self.accelerator.device)
        pieces = [
            (number, *piece) for number, batch in update.micro_batches for piece in enumerate(batch.pieces(self.pieces))
        ]
        try:
            for number, place, piece in pieces:
                if not place:
                    self._seed_dropout(step, number)
                loss = self.loss(piece, *settings)
                self.optimisers.scaler.scale(loss * (1 / update.target_tokens)).backward()
                total += loss.detach()
            if self.replay:
                self._seed_dropout(step, _REPLAY_NUMBER)
                self.optimisers.scaler.scale(self.replay.penalty(self.model, step, self.dtype)).backward()
        except torch.OutOfMemoryError as error:
            if all(len(piece.labels) == 1 for *_, piece in pieces):
                raise UserError(
                    f"The device ran out of memory in update {step:,}. Lower micro_batch_tokens, set "
                    "gradient_checkpointing or choose a smaller model, then run the same command again."
                ) from error
            return None
        return total

    @torch.no_grad()
    def _move_average(self, step: int, skipped: Tensor) -> None:
        if self.result is not self.model:
            # Early on, the average spans only the last tenth of the updates, and so forgets the random start.
            share = max(1 - self.recipe.optimisation.moving_average, 10 / (step + 9)) * (1 - skipped)
            for mean, weight in zip(self.result.parameters(), self.model.parameters(), strict=True):
                mean.lerp_(weight, share)
            for copied, buffer in zip(self.result.buffers(), self.model.buffers(), strict=True):
                copied.copy_(buffer)

    def _ramp_dropout(self, epochs_done: float) -> float:
        """Sets the model's dropout for this point of the ramp, and gives the token dropout."""
        recipe, strength = self.recipe, self.recipe.ramp(epochs_done)
        for module in self.ramped if recipe.optimisation.ramp_epochs else ():
            module.p = strength * recipe.model.dropout
        return strength * recipe.optimisation.token_dropout

    def _seed_dropout(self, step: int, number: int) -> None:
        """A micro-batch gets the same masks on any process and after any resume, with no state to save."""
        seed = int(np.random.SeedSequence([self.recipe.optimisation.seed, step, number]).generate_state(1)[0])
        device = self.accelerator.device
        (torch.default_generator if device.type == "cpu" else torch.get_device_module(device)).manual_seed(seed)

    def _latest_weights(self) -> dict[str, Tensor]:
        named = () if self.result is self.model else self.model.named_parameters()
        return {f"{name}/latest": weight.detach() for name, weight in named}

    def state(self) -> dict[str, Tensor]:
        """All that a resumed run needs besides the weights of `result`."""
        return self.optimisers.state() | self._latest_weights()

    def restore(self, state: dict[str, Tensor]) -> None:
        self.optimisers.restore(state)
        for name, weight in self._latest_weights().items():
            weight.copy_(state[name])
