"""The tools whose figures are read as they print them."""

from iloop.readers.tools import coverage, linters, microbenchmarks, python, timers

TOOLS = sorted(
    [*coverage.TOOLS, *linters.TOOLS, *microbenchmarks.TOOLS, *python.TOOLS, *timers.TOOLS],
    key=lambda tool: tool.name,
)
