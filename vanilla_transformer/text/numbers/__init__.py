"""Reads numbers by their value, in any script and in words, and writes them for another language."""
