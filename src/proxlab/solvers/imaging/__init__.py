"""Solvers for any imaging problem: fixed-point networks, their regularisers, and TV."""
