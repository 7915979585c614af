"""`podsweep run`: wiring, policy reload, start and stop."""
