"""The policy file: how text becomes a `Policy`, and back."""
