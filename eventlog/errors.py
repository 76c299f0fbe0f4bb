class LogError(Exception):
    """The log cannot be read or written."""


class WrongLog(LogError):
    """The user named a file or a run that will not do."""
