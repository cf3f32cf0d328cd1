"""Loops for Claude Code in which the model proposes and the program decides."""

__version__ = "0.3.0"
