"""Deconvolving a user's own BOLD scan."""
