"""From what the user typed to a running loop."""
