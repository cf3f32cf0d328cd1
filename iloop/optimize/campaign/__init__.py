"""What a campaign is and remembers: its options, journal, state and views."""
