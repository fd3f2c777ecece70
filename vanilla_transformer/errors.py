"""The error for mistakes that the user can mend, and notices about how a model is being run."""

import functools
import logging


class UserError(ValueError):
    """Its message names the cause and the fix; the command line shows it without a traceback."""


def not_installed(module: str | None) -> str:
    advice = "For all that the light install leaves out, run `pip install .` in the clone."
    return f"This needs {module}, which is not installed. {advice}"


@functools.cache
def say_once(message: str) -> None:
    logging.getLogger("vanilla_transformer").warning(message)
