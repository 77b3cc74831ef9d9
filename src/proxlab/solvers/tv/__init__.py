"""Algorithms for TV regression, each beside its network."""
