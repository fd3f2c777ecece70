"""Gives a model, or the class of all models, the fast runner."""

from .. import edits
from ..model.translation_model import TranslationModel


def speed_up(model: TranslationModel | type[TranslationModel], **options: bool) -> None:
    """`options` are the fields of `FastRunner`."""
    if edits.edited_files():  # the stand-ins import the model's classes, which an edit may have removed
        edits.announce()
        return
    from .swap import FastRunner

    model.runner = FastRunner(**options)
