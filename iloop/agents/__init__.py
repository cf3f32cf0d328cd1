"""Who proposes the changes under `iloop run`."""
