"""Test counts from what test runners print: one module for each runner."""
