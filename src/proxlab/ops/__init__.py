"""Compiled kernels, proximal maps and linear operators."""
