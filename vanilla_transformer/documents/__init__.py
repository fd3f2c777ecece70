"""Translates files: one small module for each format, behind the interface of `document.py`."""
