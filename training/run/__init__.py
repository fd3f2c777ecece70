"""A run: its loop, checkpoints, validation, logs and processes."""
