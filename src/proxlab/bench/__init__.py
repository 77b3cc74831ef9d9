"""Run one job: time it, trace it, write its files, log it."""
