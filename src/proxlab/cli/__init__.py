"""The four programs."""
