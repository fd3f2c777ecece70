"""Reads pairs of texts from tables, for corpora and glossaries."""
