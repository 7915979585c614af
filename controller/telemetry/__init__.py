"""What podsweep tells of its work: metrics, logs, Events and health."""
