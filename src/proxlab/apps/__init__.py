"""A user's own scan, from files to files."""
