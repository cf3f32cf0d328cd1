"""A loop and its driver, as the state file holds them."""

from __future__ import annotations

import math
from dataclasses import field
from typing import TYPE_CHECKING, NamedTuple

from iloop.proof.checks import is_ci
from iloop.record.approvals import NOTIFY_KEY, UNSANDBOXED_KEY, Terms
from iloop.system import clock, stored
from iloop.system.quick import dataclass
from iloop.system.settings import (
    COUNT,
    DURATION,
    NUMBER,
    SWITCH,
    TEXT,
    TEXTS,
    WORDS,
    member_of,
    setting,
)

if TYPE_CHECKING:
    from iloop.optimize.campaign.bindings import Bindings

DEFAULT_PROMISE = "LOOP_DONE"


class DriverKind(stored.StrEnum):
    SESSION = "session"
    RUN = "run"
    SCHEDULE = "schedule"


class HostLimits(NamedTuple):
    """What the program that hosts the model forces on a loop."""

    prompt_characters: int
    idle_rounds: int
    """How many rounds in a row may use no tool; 0 is no limit."""


@dataclass
class TranscriptCursor:
    """How much of a conversation has been read."""

    path: str = setting("transcript", TEXT, "")
    offset: int = setting("offset", COUNT, 0)
    last_message_id: str = setting("last_message", TEXT, "")
    subagents: list[str] = setting("subagents", TEXTS)
    """The offset and name of each subagent's transcript, with a space between."""


@dataclass
class Turn:
    """Where the loop is within a conversation's turns."""

    prompt_id: str = setting("prompt_id", TEXT, "")
    held_prompt: str = setting("held", TEXT, "")
    """The next prompt, kept back while a slash command runs."""
    held_signature: str = setting("held_tree", TEXT, "")
    """The files' signature when that prompt was kept back."""
    pending: str = setting("pending", TEXT, "")
    """The check that a step was waiting for, when it gave way to something that the user typed."""
    waits: int = setting("waits", COUNT, 0)
    servers: list[str] = setting("outlived", TEXTS)
    """Background tasks that outlasted a wait."""
    jobs: list[str] = setting("jobs", TEXTS)
    """Keys for the prompts of the conversation's cron jobs, which answer no question."""


@dataclass
class PermissionPrompt:
    call: str = setting("call", TEXT, "")
    """A key for the tool call that waits."""
    agent: str = setting("call_agent", TEXT, "")
    offset: int = setting("call_offset", COUNT, 0)
    """The transcript's length when the prompt came up."""
    status_before: str = setting("status_before", TEXT, "")


@dataclass
class Driver:
    kind: DriverKind = setting("driver", member_of(DriverKind), DriverKind.SESSION)
    pid: int = setting("pid", COUNT, 0)
    machine: str = setting("machine", TEXT, "")
    cursor: TranscriptCursor = field(default_factory=TranscriptCursor)
    turn: Turn = field(default_factory=Turn)
    asking: PermissionPrompt = field(default_factory=PermissionPrompt)

    @property
    def is_local(self) -> bool:
        from iloop.system.process import processes

        return bool(self.pid) and self.machine == processes.machine()

    @property
    def is_dead(self) -> bool:
        """False when it is on another machine, where nothing can be known of it."""
        from iloop.system.process import processes

        return self.is_local and not processes.alive(self.pid)


class Phase(stored.StrEnum):
    WORKING = "working"
    ASKING = "asking"
    """A permission prompt is up, and the loop's clock stands still."""
    WAITING = "waiting"
    """The turn was allowed to end, so that background work or a message could come in."""
    WOKEN = "woken"
    """The conversation has been told to start the next turn."""

    PAUSED = "paused"
    """By the user's command, which holds off a schedule too."""
    INTERRUPTED = "interrupted"
    """By Esc, or because the conversation was left."""
    BLOCKED = "blocked"
    """Something needs the user's attention."""
    QUESTION = "question"
    """The user's next message resumes it."""
    RETRYING = "retrying"
    """It goes on by itself after a wait."""

    ENDED = "ended"


BETWEEN_TURNS = (Phase.WAITING, Phase.WOKEN)
RUNNING = (Phase.WORKING, Phase.ASKING, *BETWEEN_TURNS)
PAUSED_BY_USER = (Phase.PAUSED, Phase.INTERRUPTED)


@dataclass
class LoopOptions:
    """What the user chose. An edit to the state file holds from the next iteration."""

    max_iterations: int = setting(
        "max_iterations", COUNT, 20, "--max-iterations N", "Iterations; 0 is no limit"
    )
    promise: str | None = setting(
        "completion_promise",
        WORDS,
        None,
        "--completion-promise TEXT",
        f"The promise that finishes ({DEFAULT_PROMISE})",
    )
    verify: list[str] = setting(
        "verify", TEXTS, None, "--verify CMD", "Must pass for a promise to count"
    )
    until: str | None = setting(
        "until", TEXT, None, "--until CMD", "Run at every stop; a pass finishes"
    )
    holdout: str = setting(
        "holdout_cmd", TEXT, "", "--holdout CMD", "Must pass too; the model never sees it"
    )
    review: bool = setting(
        "review_promise", SWITCH, False, "--review", "Review the diff even if a check verifies it"
    )
    no_review: bool = setting(
        "no_review", SWITCH, False, "--no-review", "No review, even of work that nothing verifies"
    )
    reviewer: str = setting(
        "reviewer_cmd", TEXT, "", "--reviewer CMD", "Reviews in Claude's place; prompt on stdin"
    )
    allow_fewer_tests: bool = setting(
        "allow_fewer_tests", SWITCH, False, "--allow-fewer-tests", "Tests may be dropped or skipped"
    )
    unsandboxed: bool = setting(
        UNSANDBOXED_KEY, SWITCH, False, "--unsandboxed", "Run commands outside Claude's sandbox"
    )
    protect: list[str] = setting(
        "protect", TEXTS, None, "--protect GLOB", "Files that stay as they are"
    )
    timeout: float = setting(
        "timeout", DURATION, 600, "--timeout TIME", "Time limit for each command"
    )
    max_time: float = setting(
        "max_time", DURATION, 0, "--max-time TIME", "End after this much running time"
    )
    max_tokens: int = setting(
        "max_tokens", COUNT, 0, "--max-tokens N", "End after this many tokens"
    )
    max_stalls: int = setting(
        "max_stalls", COUNT, 3, "--max-stalls N", "Pause after this many stalled turns"
    )
    max_wait: float = setting(
        "max_wait", DURATION, 300, "--max-wait TIME", "Wait for background work"
    )
    notify: str = setting(
        "notify_cmd", TEXT, "", "--notify CMD", "Gets each ending, pause or wait as JSON"
    )
    max_budget_usd: float = setting("max_budget_usd", NUMBER, 0)
    """Only `iloop run` learns what a round costs."""
    # Only a task loop has these.
    task_file: str = setting("task_file", TEXT, "")
    push: bool = setting("push", SWITCH, False)
    item_checks: list[str] = setting("item_checks", TEXTS)
    """The commands that the task file's items named at the start."""

    @property
    def checks(self) -> list[str]:
        if self.until:
            return [self.until, *self.verify]
        return self.verify

    @property
    def has_ci(self) -> bool:
        return any(map(is_ci, self.checks))


@dataclass
class Progress:
    """The step's bookkeeping."""

    id: str = setting("id", TEXT, "")
    phase: Phase = setting("phase", member_of(Phase), Phase.WORKING)
    seconds: float = setting("seconds", NUMBER, 0.0)
    counted_at: float = setting("counted_at", NUMBER, 0.0)
    """When `seconds` was last brought up to date."""
    tokens: int = setting("tokens", COUNT, 0)
    cost_usd: float = setting("cost_usd", NUMBER, 0.0)
    idle_rounds: int = setting("idle_rounds", COUNT, 0)
    same_rounds: int = setting("same_rounds", COUNT, 0)
    last_round: str = setting("last_round", TEXT, "")
    """A signature of the last round's reply and files."""
    retries: int = setting("retries", COUNT, 0)
    is_untold: bool = setting("untold", SWITCH, False)
    """The user has not been told of this pause."""
    retry_at: float = setting("retry_at", NUMBER, 0.0)
    """The time of day of the next try."""
    is_unbegun: bool = setting("unbegun", SWITCH, False)
    """The model has not been given this iteration yet."""
    accepted: list[str] = setting("accepted", TEXTS)
    """Protected files that changed during a pause, which the ending recalls."""
    hints: list[str] = setting("hints", TEXTS)
    sent_hints: list[str] = setting("sent_hints", TEXTS)
    """Those in the latest prompt, which are sent again if its round is broken off."""
    copied_length: int = setting("copied_length", COUNT, 0)
    copied_key: str = setting("copied_key", TEXT, "")
    """These two identify the copy of the task file with which the task ends."""

    def mark_hints_as_sent(self) -> None:
        self.sent_hints += self.hints
        self.hints = []

    def take_back_hints(self) -> None:
        self.hints = self.sent_hints + self.hints
        self.sent_hints = []


@dataclass
class Loop:
    task: str = ""
    iteration: int = setting("iteration", COUNT, 1)
    status: str = setting("status", TEXT, "")
    session_id: str = setting("session_id", TEXT, "")
    started_at: str = setting("started_at", TEXT, "")
    format: int = setting("format", COUNT, 0)
    options: LoopOptions = field(default_factory=LoopOptions)
    bindings: Bindings | None = None
    """The campaign's options, if this is an optimize loop."""
    progress: Progress = field(default_factory=Progress)
    driver: Driver = field(default_factory=Driver)
    unknown: stored.Json = stored.unknown_keys()
    """The user's own keys, and under `progress` and `seat` those of other versions."""

    @property
    def terms(self) -> Terms:
        options = self.options
        named = {
            "verify": options.verify,
            "until": options.until,
            "holdout_cmd": options.holdout,
            "protect": options.protect,
            "allow_fewer_tests": options.allow_fewer_tests,
            "review_promise": options.review,
            "no_review": options.no_review,
            "reviewer_cmd": options.reviewer,
            "task_file": options.task_file,
            "push": options.push,
            "item_checks": options.item_checks,
            NOTIFY_KEY: options.notify,
            UNSANDBOXED_KEY: options.unsandboxed,
        }
        terms = {key: value for key, value in named.items() if value}
        if self.bindings:
            return {**self.bindings.terms, **terms}
        return terms

    @property
    def commands(self) -> list[str]:
        """The commands that the model may run without asking."""
        if bindings := self.bindings:
            commands = [*bindings.commands.values(), bindings.profile, *self.options.checks]
            return list(filter(None, commands))
        return list(dict.fromkeys([*self.options.checks, *self.options.item_checks]))

    @property
    def has_holdout(self) -> bool:
        return bool(self.options.holdout or (self.bindings and self.bindings.held_out))

    @property
    def needs_claude_to_review(self) -> bool:
        chosen = self.bindings or self.options
        return (chosen.review or self.options.review) and not chosen.reviewer

    @property
    def lacks_a_check(self) -> bool:
        options = self.options
        return bool(options.promise) and not options.checks

    @property
    def campaign(self) -> str | None:
        return self.bindings.campaign if self.bindings else None

    @property
    def marker(self) -> str:
        """Opens each prompt, which shows where this iteration begins in a transcript."""
        return f"iloop {self.progress.id} iteration {self.iteration}"

    @property
    def position(self) -> str:
        if cap := self.options.max_iterations:
            return f"iteration {self.iteration} of {cap}"
        return f"iteration {self.iteration}"

    @property
    def condition(self) -> str:
        return "running" if self.active else "paused"

    @property
    def seconds(self) -> float:
        return self.seconds_at(clock.now())

    def seconds_at(self, now: float) -> float:
        """Running time so far. Pauses and permission prompts do not count."""
        progress = self.progress
        if self.active and self.phase is not Phase.ASKING and progress.counted_at:
            return progress.seconds + max(now - progress.counted_at, 0)
        return progress.seconds

    @property
    def seconds_left(self) -> float:
        return (self.options.max_time or math.inf) - self.seconds

    @property
    def phase(self) -> Phase:
        return self.progress.phase

    @property
    def active(self) -> bool:
        return self.phase in RUNNING

    @property
    def is_in_round(self) -> bool:
        """Whether the model may have changed files that no step has judged."""
        return self.active and not self.driver.turn.held_prompt

    @property
    def is_underway(self) -> bool:
        """Running, or about to go on by itself."""
        return self.active or self.phase is Phase.RETRYING

    @property
    def is_guarded(self) -> bool:
        """In a pause of iloop's own making, the model may not do what a running loop forbids."""
        is_ours = not self.active and self.phase not in PAUSED_BY_USER
        return is_ours and self.driver.kind is not DriverKind.RUN

    def is_out_of_tokens(self, uncounted: int = 0) -> bool:
        return 0 < self.options.max_tokens <= self.progress.tokens + uncounted

    def charge(self, tokens: int, cost_usd: float) -> None:
        self.progress.tokens += tokens
        self.progress.cost_usd += cost_usd

    def count_time(self, now: float) -> None:
        self.progress.seconds = round(self.seconds_at(now), 3)
        self.progress.counted_at = round(now, 3)

    def belongs_to(self, session_id: str) -> bool:
        return bool(session_id) and self.session_id == session_id
