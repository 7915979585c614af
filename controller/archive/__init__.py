"""Stores a pod's record and logs before it is removed, and reads them back."""
