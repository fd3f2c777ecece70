"""What a caller can choose about loading a model, and about searching with it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ..errors import UserError

if TYPE_CHECKING:
    import torch

_PRECISIONS, _BACKENDS = ("fp32", "bf16", "fp16", "int8"), ("native", "torch")


def _one_of(name: str, value: str, choices: tuple[str, ...]) -> str:
    chosen = str(value).strip().lower()
    if chosen not in choices:
        raise UserError(f"{name} must be one of {', '.join(choices)}, but is {value!r}.")
    return chosen


@dataclass
class LoadOptions:
    # "native" or "torch". Left out, the native engine wherever it can serve.
    backend: str | None = None
    # int8 runs on the native engine, and bf16 and fp16 on torch.
    precision: str = "fp32"
    # Left out, a CUDA GPU if there is one.
    device: "str | torch.device | None" = None
    # Replays each decoding step as one CUDA graph.
    cuda_graphs: bool = False
    # Whether a model that was saved with code of its own may run it.
    trust_remote_code: bool = False

    def __post_init__(self) -> None:
        self.precision = _one_of("precision", self.precision, _PRECISIONS)
        if self.backend is not None:
            self.backend = _one_of("backend", self.backend, _BACKENDS)


@dataclass(frozen=True)
class SearchOptions:
    """Whatever is None follows the model's saved settings."""

    # 1 is greedy search.
    beam_size: int | None = None
    # The exponent of the paper's length penalty.
    length_penalty: float | None = None
    # How many translations to draw, of which the one that agrees most with the others is kept. 0 asks for a beam
    # search, and so does either of the two settings above.
    consensus_samples: int | None = None
    # How many sentences are searched at once.
    batch_size: int = 32
    # Any keywords of `generate()`, as the pipeline's caller gave them.
    keywords: Mapping[str, object] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.batch_size < 1 or (self.beam_size is not None and self.beam_size < 1):
            raise UserError("beam_size and batch_size must be at least 1.")

    def as_keywords(self) -> dict[str, object]:
        named = {"num_beams": self.beam_size, "length_penalty": self.length_penalty}
        return {**self.keywords, **{name: value for name, value in named.items() if value is not None}}
