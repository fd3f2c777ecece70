"""Fits real text to a model that knows single, clean sentences. `core.py` lists the steps."""
