"""Task timings: the response to them, its lag, and the fitted HRF."""
