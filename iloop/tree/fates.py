"""Who made a change, and what becomes of it: the table that `Tracker` applies."""

from __future__ import annotations

from enum import Enum, auto


class Control(Enum):
    """Who had control of the files, and how that ended."""

    USER = auto()
    MODEL = auto()
    """It finished its round."""
    BROKEN_OFF = auto()
    """An error, or the end of the run, cut its round short."""
    INTERRUPTED = auto()
    """The user cut its round short: Esc, a pause, or leaving the conversation."""
    CANCELLED = auto()
    UNSEEN = auto()
    """No hook saw the round end, as after a kill. The user may have worked since."""
    DURING_PAUSE = auto()
    """The model called tools during a pause of iloop's own making."""
    UNSEEN_DURING_PAUSE = auto()


class Kind(Enum):
    EDITABLE = auto()
    PROTECTED = auto()
    OTHER = auto()
    """Any other tracked file. In a task they are the work itself, and are not watched."""


class Fate(Enum):
    ADOPT = auto()
    """It is the user's work, and goes into the next baseline."""
    JUDGE = auto()
    WITHDRAW = auto()
    """It is recorded as an experiment that was never judged, and undone."""
    UNDO = auto()
    """It is saved aside and undone."""
    ASK = auto()
    """It stays, and the loop does not go on until the user has been shown it."""
    LEAVE = auto()
    """It stays, and the user is told."""


# For an editable file, a protected one, and any other.
_FATES = {
    Control.USER: (Fate.ADOPT, Fate.ADOPT, Fate.ADOPT),
    Control.MODEL: (Fate.JUDGE, Fate.UNDO, Fate.ASK),
    Control.BROKEN_OFF: (Fate.WITHDRAW, Fate.UNDO, Fate.LEAVE),
    Control.INTERRUPTED: (Fate.LEAVE, Fate.UNDO, Fate.LEAVE),
    Control.CANCELLED: (Fate.LEAVE, Fate.LEAVE, Fate.LEAVE),
    Control.UNSEEN: (Fate.LEAVE, Fate.ASK, Fate.LEAVE),
    Control.DURING_PAUSE: (Fate.UNDO, Fate.UNDO, Fate.ASK),
    Control.UNSEEN_DURING_PAUSE: (Fate.ASK, Fate.ASK, Fate.ASK),
}


def fate(control: Control, kind: Kind) -> Fate:
    return dict(zip(Kind, _FATES[control]))[kind]
