"""A campaign in the user's repository: its branch, landing it, and worktrees."""
