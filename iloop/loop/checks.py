"""Proving "done" with the user's own commands."""

from __future__ import annotations

from collections.abc import Callable

from iloop.loop.state import Loop
from iloop.record import phase
from iloop.record.approvals import Permit
from iloop.record.locks import TreeLock
from iloop.record.project import Project
from iloop.system import clock, text
from iloop.system.result import CommandResult

# The shell's exit codes for a command that is not executable, or not found.
_CANNOT_RUN = (126, 127)
# Seconds for a check that must not hold things up: at the start, or when the time is spent.
_SHORT_RUN = 30
_TEST_COMMANDS = {
    "scripts/test": "scripts/test",
    "Cargo.toml": "cargo test",
    "go.mod": "go test ./...",
    "package.json": "npm test",
    "pom.xml": "mvn test",
    "gradlew": "./gradlew test",
    "mix.exs": "mix test",
    ".rspec": "bundle exec rspec",
    "pytest.ini": "pytest -q",
    "pyproject.toml": "pytest -q",
    "test*.py": "pytest -q",
    "test*/test*.py": "pytest -q",
    "Makefile": "make test",
}


def run(
    lock: TreeLock, permit: Permit, loop: Loop, claims_done: bool, cancelled: Callable[[], bool]
) -> list[CommandResult]:
    """Run the checks if they are due, up to the first that fails."""
    options = loop.options
    if not (options.until or claims_done):
        return []
    results = []
    for number, command in enumerate(options.checks, 1):
        log = lock.project.paths.loop_output / f"{loop.progress.id}-{loop.iteration}-{number}.log"
        phase.announce(lock, f"{loop.position}: running {text.one_line(command, 60)}")
        timeout = options.timeout
        if command == options.until and options.max_time:  # It may block for hours.
            timeout = min(timeout or options.max_time, max(loop.seconds_left, _SHORT_RUN))
        result = permit.run(lock, command, timeout, log=log, cancelled=cancelled)
        results.append(result)
        if not result.passed:
            break
    return results


def try_at_start(lock: TreeLock, permit: Permit, loop: Loop) -> str:
    """Returns what the user should know about their checks before any work is done."""
    options = loop.options
    if options.promise and not options.checks:
        return (
            "No check is set, so a promise is taken at the model's word. To have it proved, "
            f'add --verify "{_likely_test_command(lock.project)}".'
        )
    limit = min(options.timeout or _SHORT_RUN, _SHORT_RUN)
    notes = []
    for command in options.checks:
        result = permit.run(lock, command, limit)
        name = text.one_line(command, 80)
        if result.passed:
            notes.append(f"Note: {name} already passes, before any work. Does it test the task?")
        elif result.timed_out:
            notes.append(f"Note: {name} gave no result within {clock.span(limit)} at the start.")
        elif result.exit_code in _CANNOT_RUN:
            notes.append(f"Warning: {name} cannot run: {text.one_line(result.stderr)}")
    return text.lines(*notes)


def _likely_test_command(project: Project) -> str:
    for pattern, command in _TEST_COMMANDS.items():
        if any(project.root.glob(pattern)):
            return command
    return "YOUR TEST COMMAND"
