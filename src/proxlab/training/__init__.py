"""The LightningModules, one for each way to train, and `fit`, which needs no Lightning."""
