"""Every warning and note for the user, and the one place where they are put into words."""

from __future__ import annotations

from enum import Enum

from iloop.system import text

_WARNING = "Warning"
_NOTE = "Note"


class Concern(Enum):
    """Each has a level, says what is the matter, and may say what can be done about it."""

    # Starting a loop
    PLAN_MODE = (_NOTE, "in plan mode no file can change.", "The loop waits until you leave it.")
    MODE_DENIES = (_NOTE, "in this permission mode, Claude Code denies {what}.")
    MODE_NEEDS_SOMEBODY = (_NOTE, "this permission mode needs somebody to allow {what}.")
    MODE_WAITS = (
        _NOTE,
        "in this permission mode, the loop waits for you to allow {what}.",
        "To leave it alone, change the mode (Shift+Tab) or allow what it needs (/permissions).",
    )
    OPTION_IN_TASK = (
        _NOTE,
        "{flags} stands inside the task, so it is not an option.",
        "Options go at the start or the end, with quotes around a value of several words.",
    )
    NO_REVIEWER = (_WARNING, "--review will fail, because there is no `claude` on PATH.")
    HOLDOUT_SEEN = (
        _NOTE,
        "Claude Code shows the model what you typed, including the holdout's command.",
        "To hide it, give the option to `iloop optimize` or `iloop run` in a terminal.",
    )
    TOO_MANY_ITEMS = (
        _WARNING,
        "the loop ends after {iterations}, which is fewer than the open items.",
        "`/iloop:resume --max-iterations N` then goes on.",
    )

    NO_ITEMS = (_NOTE, "{file} has no checkboxes or stories, so only its text is the task.")
    PLAN = (_NOTE, "{file} has open boxes.", "`--task-file {file}` would hold the loop to them.")

    # Checks
    CANNOT_RUN = (_WARNING, "{command} cannot run: {why}")
    HOLDOUT_CANNOT_RUN = (_WARNING, "the holdout cannot run.", "Its output is in {log}")
    NO_FIRST_RESULT = (
        _NOTE,
        "{command} gave no result within {time}, so its first complete run sets the test counts.",
    )
    EMPTY_PASS = (_NOTE, "{command} exits 0 now, but {why}, which will not count as a pass.")
    ALREADY_PASSES = (_NOTE, "{command} already passes, so it only guards what works today.")
    NO_COUNTS = (_NOTE, "iloop reads no counts from {command}, so only its exit code counts.")
    DOUBT = (_NOTE, "{why}.")

    # Files
    NO_WAY_BACK = (_WARNING, "no snapshot could be taken, so there is no way back: {why}")
    NO_SNAPSHOT = (_WARNING, "this iteration has no snapshot: {why}")
    TOO_MANY_FILES = (_NOTE, "outside git, snapshots hold only the first {most:,} files.")
    NOT_IN_SNAPSHOTS = (
        _NOTE,
        "snapshots leave out {files}: too much is uncommitted or unreadable.",
    )
    PROTECTS_NOTHING = (_NOTE, "--protect {globs} matches no file yet.")
    PROTECTED_CHANGED = (_NOTE, "protected files changed during a pause: {files}.")
    PROTECTED_COMMITTED = (
        _WARNING,
        "a commit changes the protected {files}, and the checks ran without that change.",
        "Revert it before you push.",
    )
    OUTSIDE_TREE = (
        _WARNING,
        "iloop cannot watch or protect {files}, outside the work tree or linked out of it.",
    )
    UNDID_USERS_EDITS = (
        _WARNING,
        "that also undid what was changed in {files} during a pause or since the loop.",
    )
    UNDID_WRITES = (_NOTE, "iloop undid what was written to {files} while its commands ran.")
    UNDID_SCRIPT = (_NOTE, "iloop undid what was written to {files} during the reviewer's script.")
    WRITTEN_OFTEN = (
        _NOTE,
        "{file} was written again and again during a measurement.",
        "Its earlier versions are in {folder}",
    )
    TESTS_FAIL = (_NOTE, "the new tests in {files} were not kept, since with them {failure}.")
    LEDGER_EDITED = (_NOTE, "{files} had been edited, and was made again from iloop's record.")
    IN_SANDBOX_ROOT = (_NOTE, "iloop's copies under --sandbox-root have replaced {files}.")
    WITHHELD = (
        _NOTE,
        "iloop protects what a command names, so Claude cannot edit {files}.",
        "To let a file change, give its exact path to --edit.",
    )
    UNWATCHED = (
        _WARNING,
        "iloop does not watch what git ignores or a tool owns, yet a command names {files}.",
        "To watch an ignored file, give its path to --protect.",
    )

    # Campaigns
    NO_GATE = (_WARNING, "there is no --gate, so a change that breaks the code can be kept.")
    GATE_READS_NOTHING = (
        _WARNING,
        "the gate read no editable file, and nothing built from one, so it may not test them.",
    )
    METRIC_READS_NOTHING = (
        _WARNING,
        "the metric may not depend on the editable files on disk.",
        "If it measures a commit, have it use the files. If it needs a build, give --build.",
    )
    ROUNDED = (
        _WARNING,
        "the figure is rounded to steps of {step}%, which hides smaller gains.",
        "Print more digits, or give the benchmark more work.",
    )
    TOO_NOISY = (
        _WARNING,
        "only a large gain can be seen through this noise.",
        "Time only the work itself, for 0.1 s or more on one core, on input made from ILOOP_SEED.",
    )
    TOO_SLOW_TO_PAIR = (
        _WARNING,
        "only a large gain can be seen in so few runs.",
        "Make a run take under 20 s, take its randomness from ILOOP_SEED, or count instructions "
        "with `iloop measure instructions`.",
    )
    UNUSUAL_DIRECTION = (_WARNING, "a {usual} {metric} is usually better.")
    BEYOND_LIMIT = (_WARNING, "{breach} already, so only a change that fixes that can be kept.")
    NO_PROFILE = (_WARNING, "there is no profile, because {why}.", "Its output is in {log}")
    KEEPS_MAY_BE_MISSING = (_WARNING, "kept work may be missing here.", "{why}")
    KEEPS_UNDONE = (
        _WARNING,
        "these files lack {keeps}, and measure {value} where the best was {best}.",
        "If you did not mean to undo that: iloop restore {last} {name}",
    )
    WRITTEN_MEANWHILE = (_NOTE, "iloop has not undone what the commands did to {files}.")
    NOT_THE_BEST = (_NOTE, "`iloop restore best {name}` brings back the best version.")
    OBSTACLE = (_WARNING, "{why}")
    FAILS_HOLDOUT = (
        _WARNING,
        "the best version now fails the holdout, so only a change that fixes that can be kept.",
        "Or use `iloop drop {number} {name}`, or `iloop optimize --name {name} --unset holdout`.",
    )
    FAILED_LAST_CHECK = (
        _WARNING,
        "on the last check of {name}, {why}",
        "Do not trust the result until `iloop check {name}` passes.",
    )
    KEEPS_CRASHING = (_WARNING, "the last {crashes} experiments of {name} crashed.")
    SCHEDULE_STOPPED = (
        _WARNING,
        "{crashes} experiments in a row crashed, so the schedule of {name} is stopped.",
        "`iloop log {name}` shows why.",
    )

    # Comparing two revisions
    LENT = (_NOTE, "{version} failed without {files}, so it was given those from your tree.")
    IN_TURN = (_NOTE, "the versions ran in turn, which is less precise, since {why}.")
    NOT_COPIED = (
        _NOTE,
        "the copies lack what was too large: {files}.",
        "If the commands need such a file or folder, move it and leave a link.",
    )
    SAME_FILES = (_NOTE, "the two versions have the same files.")
    OWN_BENCHMARK = (_NOTE, "the versions differ in {files}, and each ran its own.")

    # Working unattended
    HOOKS_OFF = (
        _WARNING,
        "a flag or a setting has turned Claude Code's hooks off. iloop still undoes changes to "
        "protected files afterwards, but cannot refuse an edit or a read as it happens, or "
        "allow the loop's commands.",
    )
    AGENT_READS_HOLDOUT = (
        _WARNING,
        "iloop cannot keep this agent from reading held-out files.",
        "Use the agent's own sandbox for that.",
    )
    NOTIFY_FAILED = (
        _WARNING,
        "the last --notify command failed ({why}).",
        "Its output is in {log}",
    )
    NO_CLAUDE_FOR_JOB = (
        _WARNING,
        "the job gets this PATH, which has no `claude`.",
        "Add it first.",
    )

    # Importing
    NOT_IMPORTED = (_NOTE, "{file} was not imported.", "To import it too, give it as PATH.")
    ODD_LINES = (_NOTE, "{file}, {where}: {problem}.")
    OTHER_ODD_LINES = (_NOTE, "other odd lines: {lines}.")

    def about(self, **facts: object) -> str:
        level, *sentences = self.value
        return f"{level}: {text.filled(' '.join(sentences), facts)}"
