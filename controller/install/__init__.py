"""What an installed controller depends on: its policy's source, and its permissions."""
