"""Keeps translated files in memory until their clients fetch them."""

import secrets
import time
from dataclasses import dataclass

_KEPT_SECONDS, _KEPT_BYTES = 1800, 2**28


@dataclass
class _Download:
    data: bytes
    expiry: float
    is_fetched: bool = False


class Downloads:
    def __init__(self) -> None:
        self._by_name: dict[str, _Download] = {}

    def add(self, data: bytes, ending: str) -> str:
        """Gives it a name that is hard to guess."""
        self._forget(len(data))
        name = secrets.token_hex(16) + ending
        self._by_name[name] = _Download(data, time.monotonic() + _KEPT_SECONDS)
        return name

    def fetch(self, name: str) -> bytes | None:
        self._forget(0)
        if name not in self._by_name:
            return None
        self._by_name[name].is_fetched = True
        return self._by_name[name].data

    def are_fetched(self) -> bool:
        self._forget(0)
        return all(download.is_fetched for download in self._by_name.values())

    def _forget(self, needed: int) -> None:
        size = needed + sum(len(download.data) for download in self._by_name.values())
        for name, download in list(self._by_name.items()):  # the oldest first
            if size > _KEPT_BYTES or download.expiry < time.monotonic():
                size -= len(self._by_name.pop(name).data)
