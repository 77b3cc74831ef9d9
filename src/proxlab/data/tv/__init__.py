"""Signals and images for TV regression."""
