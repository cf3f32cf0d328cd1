"""All that knows Claude Code as a host: hook events, the transcript, slash commands and cron."""
