"""GitHub's checks as a check of iloop's, through the user's own `gh` and `git`."""
