class LogError(Exception):
    """The log cannot be read or written."""


class WrongLog(LogError):
    """The user named a file or a run that will not do."""


def damage(what: object) -> LogError:
    return LogError(f"The log is damaged: {str(what)[:300].rstrip('.')}. Run `evolog verify` to see how far.")
