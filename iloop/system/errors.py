"""The errors that iloop expects."""


class IloopError(Exception):
    """Something that the user can put right. The message names the cause and the remedy."""


class Cancelled(Exception):
    """The loop was cancelled or paused while a command ran."""
