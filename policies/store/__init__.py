"""The cached cluster, and the view through which a decision reads it."""
