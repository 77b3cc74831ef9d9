"""Deconvolving a user's own BOLD scan, and the readers that the fMRI data sets share."""
