"""Scores of translations, and comparisons between systems."""
