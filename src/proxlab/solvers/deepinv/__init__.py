"""Baselines whose networks come from deepinv."""
