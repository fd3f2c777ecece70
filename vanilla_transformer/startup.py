"""Tells whether this process is our own command line, before anything heavy is imported."""

import sys
from pathlib import Path


def started_as_command() -> bool:
    program = sys.argv[0] if sys.argv else ""
    if program == "-m":  # Python is still locating the module of `python -m NAME`
        return sys.orig_argv[-len(sys.argv)] == "vanilla_transformer"
    return Path(program).name in ("vanilla-transformer", "vanilla-transformer.exe")
