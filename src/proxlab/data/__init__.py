"""Generators and readers, as LightningDataModules."""
