"""BOLD series for TV regression."""
