"""Names, times, durations, selectors and text. Nothing here knows of a policy."""
