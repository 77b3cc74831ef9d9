"""The LightningModules, one for each way to train."""
