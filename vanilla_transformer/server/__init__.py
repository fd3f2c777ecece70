"""Serves models by LibreTranslate's API, with a page for people. It needs the extra `serve`."""
