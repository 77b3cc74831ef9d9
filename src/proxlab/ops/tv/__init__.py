"""The kernels of total variation, and their derivatives."""
