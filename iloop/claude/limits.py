"""What Claude Code forces on a loop that its hooks drive."""

from iloop.loop.driver import HostLimits

LIMITS = HostLimits(
    # Above 10,000 characters, the model is shown only a preview of a hook's context.
    prompt_characters=9600,
    # The ninth continuation in a row that follows no tool call is overridden without a word.
    idle_rounds=8,
)
