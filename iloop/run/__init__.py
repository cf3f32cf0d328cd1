"""`iloop run`: the driver that gives each iteration a fresh context."""
