"""Reconstruction of a user's own CT scan."""
