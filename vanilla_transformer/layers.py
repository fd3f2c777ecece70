"""Keeps imports from this module working. New code takes these from `model.modeling_vanilla`."""

from .model.modeling_vanilla import FeedForward, sinusoids

__all__ = ["FeedForward", "sinusoids"]
