"""Weights & Biases: one run a job, uploading, and the dashboard."""
