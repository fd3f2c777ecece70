"""Trains a vanilla-transformer model. The supported way in is the `vanilla-transformer` command."""
