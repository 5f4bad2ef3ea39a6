"""The errors that users are meant to read."""


class UserError(Exception):
    """The command cannot do its job (exit status 2). Name the cause and the next step."""


class LimitReached(UserError):
    """`--max-cost` or `--max-calls` allows no further call."""
