"""Hand jobs to a Hydra launcher, follow them, and account for each."""
