"""Moving in from other loop tools."""
