import contextlib
import io
import sys
from dataclasses import dataclass

import pytest


@dataclass
class Outcome:
    status: int
    out: str
    err: str


def run_command(*arguments, stdin=b"", curves=False):
    """Run the command line in this process, which spares each test the import of torch.

    Drawing `curves` takes as long as the rest of a toy run, so only the tests that look at them ask for it.
    """
    from vanilla_transformer.cli.main import main

    out, err, status = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", newline=""), io.StringIO(), 0
    with pytest.MonkeyPatch.context() as patch, contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        patch.setattr(sys, "argv", ["vanilla-transformer", *map(str, arguments)])
        patch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin) if isinstance(stdin, bytes) else stdin))
        if arguments[0] in ("train", "distil") and not curves:
            patch.setattr("vanilla_training.run.finish.draw_curves", lambda *_: None)
        try:
            main()
        except SystemExit as stop:
            status = stop.code or 0
            if isinstance(status, str):
                err.write(status)
                status = 1
    out.flush()
    return Outcome(status, out.buffer.getvalue().decode(), err.getvalue())
