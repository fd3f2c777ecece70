"""Reads and cleans parallel corpora."""
