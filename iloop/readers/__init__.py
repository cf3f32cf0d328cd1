"""Turning a tool's output into figures. Nothing here does I/O."""
