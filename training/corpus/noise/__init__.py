"""Finds copies, other languages, cut-off sides and misaligned pairs. `verdicts.py` is the way in."""
