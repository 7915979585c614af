"""What a policy is, what a rule kind must say, and the answers that it can give."""
