"""A loop's state file, phases and journal."""
