"""Measuring the user's own files, and learning how the commands behave."""
