"""The user's files: snapshots of them, whose each change is, and putting versions back."""
