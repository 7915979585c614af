"""From rules' answers to the one write that is to be made now."""
