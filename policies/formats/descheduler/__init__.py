"""Turns a DeschedulerPolicy into a CleanupPolicy that gains no victim unannounced."""
