"""Turning keeps into commits."""
