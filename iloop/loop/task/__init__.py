"""What only a task loop has: snapshots, a trend, a checklist, a review and a memory."""
