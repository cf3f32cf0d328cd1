"""Deciding whether a difference between measurements is real. Nothing here does I/O."""
