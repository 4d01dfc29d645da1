"""The one error that users are meant to read."""


class InputError(ValueError):
    """A fault in the user's files or options. The message names the file or option, and the cure."""
