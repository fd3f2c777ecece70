"""The error for mistakes that the user can mend, and notices about how a model is being run."""

import functools
import logging

FULL_INSTALL = "For all that the light install leaves out, run `pip install .` in the clone."


class UserError(ValueError):
    """Its message names the cause and the fix; the command line shows it without a traceback."""


@functools.cache
def say_once(message: str) -> None:
    logging.getLogger("vanilla_transformer").warning(message)
