"""Reads sentence pairs from any kind of corpus. `sources.py` is the way in."""
