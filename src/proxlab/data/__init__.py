"""Generators and readers, as LightningDataModules."""

with_lightning = True
"""A job that has no use for Lightning sets this to False before it imports a data set, to start sooner."""
