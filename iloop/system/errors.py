"""The errors that iloop expects."""


class IloopError(Exception):
    """Something that the user can put right: what is wrong, and what to do about it."""

    def __init__(self, cause: str, hint: str = "") -> None:
        super().__init__(f"{cause} {hint}".strip())
        self.cause = cause
        self.hint = hint


class Cancelled(Exception):
    """The loop was cancelled or paused while a command ran."""
