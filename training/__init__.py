"""Trains a vanilla-transformer model: `from vanilla_training import train`. All other names here may change."""

from typing import TYPE_CHECKING, Any

__all__ = ["train"]

if TYPE_CHECKING:
    from .api import train


def __getattr__(name: str) -> Any:
    """Reading a corpus or scoring a file needs no torch, whose import takes seconds."""
    if name != "train":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .api import train

    return train
