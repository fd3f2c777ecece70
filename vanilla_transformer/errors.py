"""The error for mistakes that the user can mend."""


class UserError(ValueError):
    """Its message names the cause and the fix; the command line shows it without a traceback."""
