"""Solvers for tomography."""
