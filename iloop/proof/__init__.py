"""What tasks and campaigns alike take for evidence: checks, holdouts and reviews."""
