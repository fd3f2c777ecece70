"""From gradients to new weights: loss scaling, clipping, Adam and Muon. Nothing here waits for a CUDA GPU."""

import torch
from torch import Tensor, nn

from ..settings.recipes import Recipe
from .muon import Muon

_FIRST_LOSS_SCALE = 2.0**14
# Here fused Adam divides by grad_scale, and does nothing where found_inf is set. On MPS it may ignore both.
_ADAM_SKIPS_BY_ITSELF = ("cpu", "cuda")


class Optimisers:
    """Muon takes the layers' matrices if the recipe gives it a rate, and Adam all the rest."""

    def __init__(self, model: nn.Module, recipe: Recipe, dtype: torch.dtype, device: torch.device) -> None:
        self.recipe, settings = recipe, recipe.optimisation
        weights = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
        self.param_groups = [{"params": list(weights.values())}]  # the scaler takes this object for one optimiser
        self.scaler = torch.amp.GradScaler(device.type, _FIRST_LOSS_SCALE, enabled=dtype == torch.float16)
        tables = {id(module.weight) for module in model.modules() if isinstance(module, nn.Embedding)}
        matrices: dict[str, Tensor] = {
            name: weight
            for name, weight in weights.items()
            if settings.muon_learning_rate and weight.dim() == 2 and id(weight) not in tables
        }
        self.muon = Muon(matrices, settings.weight_decay, dtype if dtype == torch.bfloat16 else torch.float32)
        self.adam_weights = {name: weight for name, weight in weights.items() if name not in matrices}
        groups = [  # biases and the gains of the normalisations do not decay
            {"params": [w for w in self.adam_weights.values() if w.dim() > 1], "weight_decay": settings.weight_decay},
            {"params": [w for w in self.adam_weights.values() if w.dim() <= 1], "weight_decay": 0.0},
        ]
        betas = settings.adam_beta1, settings.adam_beta2
        self.adam = torch.optim.AdamW(groups, betas=betas, eps=settings.adam_epsilon, fused=True)

    def step(self, step: int, time_spent: float) -> Tensor:
        """Gives 1 if nothing changed because a gradient was not finite, else 0."""
        recipe, settings = self.recipe, self.recipe.optimisation
        for weight in self.param_groups[0]["params"]:  # a user's layer may leave one unused
            weight.grad = torch.zeros_like(weight) if weight.grad is None else weight.grad
        self.scaler.unscale_(self)  # type: ignore[arg-type]
        norm = torch.nn.utils.get_total_norm([weight.grad for weight in self.param_groups[0]["params"]])  # type: ignore[misc]
        skipped = (~norm.isfinite()).float()
        divisor = (norm / settings.clip_norm).clamp(min=1) if settings.clip_norm else torch.ones_like(skipped)
        for group in self.adam.param_groups:
            group["lr"] = recipe.learning_rate(step, time_spent)
        self.muon.step(settings.muon_learning_rate * recipe.rate_factor(step, time_spent), divisor, skipped)
        if skipped.device.type in _ADAM_SKIPS_BY_ITSELF:
            self.adam.grad_scale, self.adam.found_inf = divisor, skipped  # type: ignore[attr-defined]
            self.adam.step()
        elif not skipped:
            torch._foreach_div_([weight.grad for weight in self.adam_weights.values()], divisor)  # type: ignore[misc]
            self.adam.step()
        self.scaler.update()
        return skipped

    def state(self) -> dict[str, Tensor]:
        scaling = self.scaler.state_dict()  # empty unless the precision is fp16
        state = {
            "loss_scale": torch.tensor(scaling.get("scale", _FIRST_LOSS_SCALE)),
            "good_updates": torch.tensor(scaling.get("_growth_tracker", 0), dtype=torch.int32),
        }
        state |= {f"{name}/momentum": momentum.clone() for name, momentum in self.muon.momenta.items()}
        for name, weight in self.adam_weights.items():
            state |= {f"{name}/{key}": value for key, value in self.adam.state[weight].items()}
        return state

    def restore(self, state: dict[str, Tensor]) -> None:
        scaling = {"scale": float(state["loss_scale"]), "_growth_tracker": int(state["good_updates"])}
        self.scaler.load_state_dict(self.scaler.state_dict() | scaling)
        for name, momentum in self.muon.momenta.items():
            momentum.copy_(state[f"{name}/momentum"])
        for name, weight in self.adam_weights.items():
            keys = ("step", "exp_avg", "exp_avg_sq") if f"{name}/step" in state else ()  # none before its first step
            self.adam.state[weight] = {key: state[f"{name}/{key}"].to(weight.device, copy=True) for key in keys}
