"""One module per rule kind, and the conditions and protections that they share."""
