"""The one exception that stands for a user's mistake."""


class UserError(ValueError):
    """Bad input or an impossible setting. The command line prints the message and exits with status 2."""
