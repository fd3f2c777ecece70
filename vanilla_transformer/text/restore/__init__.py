"""Turns a model's output back into the user's text, and warns where it looks wrong."""
