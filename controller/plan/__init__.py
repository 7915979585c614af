"""`plan` and `explain`: what will happen in a cluster or a dump of one, and why."""
