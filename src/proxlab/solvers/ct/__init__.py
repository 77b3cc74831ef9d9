"""Solvers and projections that need the rays of CT."""
