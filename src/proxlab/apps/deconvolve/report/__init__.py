"""The page of one scan, and its pictures."""
