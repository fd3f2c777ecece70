"""One update of the weights: accumulation, mixed precision and the optimisers. Nothing here waits for a GPU."""

import contextlib
import copy
import re
from collections.abc import Sequence

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor, nn

from vanilla_transformer.errors import UserError
from vanilla_transformer.model.translation_model import TranslationModel
from vanilla_transformer.speed.swap import speed_up

from ..corpus.batching import MicroBatch, Update
from ..recipes import Recipe
from .muon import Muon

# The dropouts of section 5.4
_RAMPED = re.compile(r"(encoder|decoder)(\.layers\.\d+)?\.dropout")
_FIRST_LOSS_SCALE = 2.0**14
_SCALE_DOUBLES_AFTER = 2000


def compute_dtype(precision: str, accelerator: Accelerator) -> torch.dtype:
    """ "auto" follows `accelerate launch --mixed_precision`, or else takes bf16 where the hardware has it."""
    if precision == "auto" and accelerator.mixed_precision in ("bf16", "fp16"):
        precision = accelerator.mixed_precision
    elif precision == "auto":
        precision = "bf16" if has_bf16(accelerator.device) else "fp32"
    return {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}[precision]


def has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


class SummedLoss(nn.Module):
    """The model as DistributedDataParallel sees it: a micro-batch in, its summed loss out."""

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
        self, model: TranslationModel, recipe: Recipe, accelerator: Accelerator, frozen: Sequence[int] = ()
    ) -> None:
        self.model, self.recipe, self.accelerator = model.to(accelerator.device), recipe, accelerator
        self.dtype = compute_dtype(recipe.precision, accelerator)
        if recipe.varlen_attention and (accelerator.device.type != "cuda" or self.dtype == torch.float32):
            raise UserError("varlen_attention needs a CUDA GPU and bf16 or fp16 precision.")
        self.result = copy.deepcopy(model).requires_grad_(False).eval() if recipe.moving_average else model
        if recipe.gradient_checkpointing:
            # transformers renamed this between 5.17 and 5.27.
            if hasattr(model, "activation_checkpointing_enable"):
                model.activation_checkpointing_enable()
            else:
                model.gradient_checkpointing_enable()
        speed_up(model, varlen_attention=recipe.varlen_attention, compile=recipe.compile)
        self.loss = accelerator.prepare(SummedLoss(model))
        tables = {id(module.weight) for module in model.modules() if isinstance(module, nn.Embedding)}
        matrices = {
            name: weight
            for name, weight in model.named_parameters()
            if recipe.muon_learning_rate and weight.dim() == 2 and id(weight) not in tables
        }
        self.ramped = [
            module for name, module in model.named_modules() if recipe.ramp_epochs and _RAMPED.fullmatch(name)
        ]
        self.muon = Muon(matrices, recipe.weight_decay, self.dtype if self.dtype == torch.bfloat16 else torch.float32)
        self.adam_weights = {name: weight for name, weight in model.named_parameters() if name not in matrices}
        groups = [  # biases and the gains of the normalisations do not decay
            {"params": [w for w in self.adam_weights.values() if w.dim() > 1], "weight_decay": recipe.weight_decay},
            {"params": [w for w in self.adam_weights.values() if w.dim() == 1], "weight_decay": 0.0},
        ]
        self.optimizer = torch.optim.AdamW(
            groups, betas=(recipe.adam_beta1, recipe.adam_beta2), eps=recipe.adam_epsilon, fused=True
        )
        self.embeddings = model.get_input_embeddings().weight.detach()
        self.frozen = torch.tensor(frozen, dtype=torch.long, device=accelerator.device)
        self.frozen_vectors = self.embeddings[self.frozen]
        self.loss_scale = torch.tensor(_FIRST_LOSS_SCALE, device=accelerator.device)
        self.good_updates = torch.tensor(0, dtype=torch.int32, device=accelerator.device)

    def update(self, update: Update, step: int, time_spent: float = 0.0) -> Tensor:
        """Gives [this process's summed loss, 1 if the update was skipped because a gradient was not finite]."""
        self.loss.train()
        token_dropout = self._ramp_dropout(update.epochs_done)
        scale = self.loss_scale if self.dtype == torch.float16 else torch.ones_like(self.loss_scale)
        # Processes average their gradients; we want the sum, divided by the real tokens of the whole update.
        weight = scale * (self.accelerator.num_processes / update.target_tokens)
        total = torch.zeros_like(scale)
        for index, (number, batch) in enumerate(update.micro_batches, 1):
            self._seed_dropout(step, number or 0)
            is_last = index == len(update.micro_batches)
            with contextlib.nullcontext() if is_last else self.accelerator.no_sync(self.loss):
                loss = self.loss(batch, self.recipe.label_smoothing, self.dtype, token_dropout) * (number is not None)
                (loss * weight).backward()
            total += loss.detach()

        norm = torch.nn.utils.get_total_norm([parameter.grad for parameter in self.model.parameters()], foreach=None)
        skipped = (~norm.isfinite()).float()
        clipping = (norm / scale / self.recipe.clip_norm).clamp(min=1) if self.recipe.clip_norm else 1
        # Fused Adam divides by grad_scale, and does nothing where found_inf is set.
        self.optimizer.grad_scale, self.optimizer.found_inf = scale * clipping, skipped  # type: ignore[attr-defined]
        for group in self.optimizer.param_groups:
            group["lr"] = self.recipe.learning_rate(step, time_spent)
        self.optimizer.step()
        self.embeddings.index_copy_(0, self.frozen, self.frozen_vectors)  # a zero gradient would not stop their decay
        muon_rate = self.recipe.muon_learning_rate * self.recipe.rate_factor(step, time_spent)
        self.muon.step(muon_rate, scale * clipping, skipped)
        self.model.zero_grad()
        self._move_average(step, skipped)
        if self.dtype == torch.float16:
            torch._amp_update_scale_(self.loss_scale, self.good_updates, skipped, 2.0, 0.5, _SCALE_DOUBLES_AFTER)
        return torch.stack([total, skipped])

    @torch.no_grad()
    def _move_average(self, step: int, skipped: Tensor) -> None:
        if self.result is not self.model:
            # Early on, the average spans only the last tenth of the updates, and so forgets the random start.
            share = max(1 - self.recipe.moving_average, 10 / (step + 9)) * (1 - skipped)
            for mean, weight in zip(self.result.parameters(), self.model.parameters(), strict=True):
                mean.lerp_(weight, share)

    def _ramp_dropout(self, epochs_done: float) -> float:
        """Sets the model's dropout for this point of the ramp, and gives the token dropout."""
        recipe, strength = self.recipe, self.recipe.regularisation_factor(epochs_done)
        for module in self.ramped:
            module.p = strength * recipe.dropout
        return strength * recipe.token_dropout

    def _seed_dropout(self, step: int, number: int) -> None:
        """A micro-batch gets the same masks on any process and after any resume, with no state to save."""
        seed = int(np.random.SeedSequence([self.recipe.seed, step, number]).generate_state(1)[0])
        device = self.accelerator.device
        (torch.default_generator if device.type == "cpu" else torch.get_device_module(device)).manual_seed(seed)

    def _own_tensors(self) -> dict[str, Tensor]:
        tensors = {"loss_scale": self.loss_scale, "good_updates": self.good_updates}
        tensors |= {f"{name}/momentum": momentum for name, momentum in self.muon.momenta.items()}
        if self.result is not self.model:
            tensors |= {f"{name}/latest": weight.detach() for name, weight in self.model.named_parameters()}
        return tensors

    def state(self) -> dict[str, Tensor]:
        """All that a resumed run needs besides the weights of `result`."""
        state = {name: tensor.clone() for name, tensor in self._own_tensors().items()}
        for name, weight in self.adam_weights.items():
            state |= {f"{name}/{key}": value for key, value in self.optimizer.state[weight].items()}
        return state

    def restore(self, state: dict[str, Tensor]) -> None:
        for name, tensor in self._own_tensors().items():
            tensor.copy_(state[name])
        for name, weight in self.adam_weights.items():
            self.optimizer.state[weight] = {
                key: state[f"{name}/{key}"].to(weight.device, copy=True) for key in ("step", "exp_avg", "exp_avg_sq")
            }
